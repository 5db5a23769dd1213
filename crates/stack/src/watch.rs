//! One watcher for all the stacks of a region, on one polling budget.
//!
//! A lone stack is polled by its events. Many are polled by one listing of the stacks in progress,
//! and now and then the events of one of them, so that the cost does not grow with their number.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_cloudformation::types::StackStatus;
use futures::future::join_all;
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{Aws, AwsError, ErrorClass};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use crate::Status;
use crate::events::{self, Since, StackEvent};
use crate::stack_pace::StackPace;

/// The budget: at most five polls a second in a region.
const POLL_COST: Duration = Duration::from_millis(200);
/// Under throttling, a poll costs up to this many times as much.
const MOST_SLOWDOWN: f32 = 32.0;
/// A round in which hundreds of stacks had news must not hold up the next for minutes.
const MOST_COST: Duration = Duration::from_secs(30);
/// Beside a slower stack, which ends later anyway, a stack may wait this many times its own pause.
const MOST_STRETCH: u32 = 3;
/// The listing tells of ends and rollbacks. Events only add progress, so they are read less often.
const LISTINGS_FOR_EACH_READ: u32 = 6;
/// Polls in a row that may fail, each after the SDK's own retries, before a follower is told.
const TOLERATED_FAILURES: u32 = 2;

/// After this many reads with no event, the follower gets an empty batch, as a cue to look for itself.
const SILENT_READS: u32 = 10;
/// Later cues are rarer: a stack that was busy at the first is most likely just slow.
const READS_BETWEEN_CUES: u32 = 30;

type News = Result<Vec<StackEvent>, AwsError>;

/// A handle on the region's polling task, which ends with the last handle.
#[derive(Clone)]
pub(crate) struct Watcher(UnboundedSender<Watched>);

impl Watcher {
    pub(crate) fn spawn(aws: Aws) -> Self {
        let (sender, arrivals) = unbounded_channel();
        tokio::spawn(poll(aws, arrivals));
        Self(sender)
    }

    /// Delivers the stack's events in batches until the receiver is dropped.
    pub(crate) fn follow(
        &self,
        stack_id: &str,
        since: Since,
        pause: Option<Duration>,
        pace: StackPace,
    ) -> UnboundedReceiver<News> {
        let (news, receiver) = unbounded_channel();
        // If the task is gone, so is `news`, and the follower sees the channel close.
        let _ = self.0.send(Watched {
            id: stack_id.to_owned(),
            is_creation: matches!(since, Since::Creation),
            since,
            status: None,
            pace,
            pause,
            arrived_at: Instant::now(),
            read_at: Instant::now(),
            failures: 0,
            silent_reads: 0,
            news,
        });
        receiver
    }
}

struct Watched {
    id: String,
    is_creation: bool,
    since: Since,
    /// Its status in the last listing.
    status: Option<Status>,
    pace: StackPace,
    /// Overrules the pace.
    pause: Option<Duration>,
    arrived_at: Instant,
    read_at: Instant,
    failures: u32,
    silent_reads: u32,
    news: UnboundedSender<News>,
}

impl Watched {
    /// How long after the poll at `polled_at` the next is due.
    fn pause(&self, polled_at: Instant) -> Duration {
        self.pause.unwrap_or_else(|| self.pace.pause(polled_at))
    }

    /// Reads and delivers new events. True if they end the operation.
    async fn read(&mut self, aws: &Aws) -> bool {
        self.read_at = Instant::now();
        let news = events::read(aws, &self.id, &self.since).await;
        let mut ended = false;
        match &news {
            Ok(events) => {
                self.failures = 0;
                let Some(newest) = events.last() else {
                    self.silent_reads += 1;
                    if self.silent_reads % READS_BETWEEN_CUES == SILENT_READS {
                        let _ = self.news.send(Ok(Vec::new()));
                    }
                    return false;
                };
                self.silent_reads = 0;
                events.iter().for_each(|event| self.pace.record(event));
                self.since = Since::after(Some(newest));
                ended = events.iter().any(StackEvent::ends_operation);
            }
            Err(error) if is_passing(error) && self.failures < TOLERATED_FAILURES => {
                self.failures += 1;
                return false;
            }
            Err(_) => {}
        }
        let _ = self.news.send(news);
        ended
    }

    /// Notes its status in a listing. True if its events have something to say.
    fn listed_as(&mut self, status: Option<&Status>) -> bool {
        let previous = std::mem::replace(&mut self.status, status.cloned());
        match (previous, status) {
            // The events of a creation that succeeded add nothing, so its follower looks first.
            (Some(previous), None)
                if self.is_creation && previous.as_str() == "CREATE_IN_PROGRESS" =>
            {
                self.pace.has_ended();
                let _ = self.news.send(Ok(Vec::new()));
                false
            }
            (_, None) => true,
            (Some(previous), Some(status)) => previous != *status,
            (None, Some(status)) => status.as_str().contains("ROLLBACK"),
        }
    }
}

fn is_passing(error: &AwsError) -> bool {
    matches!(error.class, ErrorClass::Throttled | ErrorClass::Unreachable | ErrorClass::Other)
}

async fn poll(aws: Aws, mut arrivals: UnboundedReceiver<Watched>) {
    let mut watched: Vec<Watched> = Vec::new();
    let mut slowdown = 1.0_f32;
    let mut polled_at = Instant::now();
    let mut budget_allows_at = polled_at;
    let (mut round, mut is_listed) = (0_u32, true);
    loop {
        watched.retain(|stack| !stack.news.is_closed());
        let due = next_poll(&watched, polled_at, is_listed).map(|due| due.max(budget_allows_at));
        tokio::select! {
            biased;
            arrival = arrivals.recv() => match arrival {
                Some(stack) => watched.push(stack),
                None => return,
            },
            () = sleep_until(due.unwrap_or(polled_at)), if due.is_some() => {
                watched.retain(|stack| !stack.news.is_closed());
                polled_at = Instant::now();
                let throttles = aws.cloudformation_throttles();
                round = (round + 1) % LISTINGS_FOR_EACH_READ;
                let polls;
                (polls, is_listed) = poll_once(&aws, &mut watched, round == 0).await;
                let throttled = aws.cloudformation_throttles() > throttles;
                slowdown = (slowdown * if throttled { 4.0 } else { 0.7 }).clamp(1.0, MOST_SLOWDOWN);
                budget_allows_at = polled_at + (POLL_COST * polls).mul_f32(slowdown).min(MOST_COST);
            }
        }
    }
}

/// Without a listing, a poll tells of one stack only, so they take turns within the pause.
fn next_poll(watched: &[Watched], polled_at: Instant, is_listed: bool) -> Option<Instant> {
    let turns = if is_listed { 1 } else { watched.len().try_into().unwrap_or(u32::MAX) };
    let longest = watched.iter().map(|stack| stack.pause(polled_at)).max()?;
    let due = |stack: &Watched| {
        let pause = stack.pause.unwrap_or(longest.min(stack.pause(polled_at) * MOST_STRETCH));
        polled_at.max(stack.arrived_at) + pause / turns
    };
    watched.iter().map(due).min()
}

/// Gives the number of polls spent, and whether they told of every stack. The read that fetches a
/// stack's ending is not a poll.
async fn poll_once(aws: &Aws, watched: &mut [Watched], wants_progress: bool) -> (u32, bool) {
    let mut polls = 0;
    let listing = match watched.len() {
        0 | 1 => None,
        _ => {
            // Without a listing, the rotation alone still sees every stack end.
            in_progress(aws, &mut polls)
                .await
                .inspect_err(|error| tracing::debug!(%error, "no listing"))
                .ok()
        }
    };
    let is_listed = listing.is_some() || watched.len() < 2;
    let turn = watched.iter().enumerate().min_by_key(|(_, stack)| stack.read_at);
    let turn = turn.filter(|_| wants_progress || listing.is_none()).map(|(index, _)| index);
    let reads = watched.iter_mut().enumerate().filter_map(|(index, stack)| {
        let has_news =
            listing.as_ref().is_some_and(|listing| stack.listed_as(listing.get(&stack.id)));
        (has_news || turn == Some(index)).then(|| stack.read(aws))
    });
    polls += join_all(reads).await.into_iter().map(|ended| u32::from(!ended)).sum::<u32>();
    (polls, is_listed)
}

/// Each page is a poll.
async fn in_progress(aws: &Aws, polls: &mut u32) -> Result<HashMap<String, Status>, AwsError> {
    let busy = StackStatus::values()
        .iter()
        .filter(|status| Status::new(status).phase() == crate::Phase::Busy);
    let request = aws.cloudformation().list_stacks();
    let request =
        request.set_stack_status_filter(Some(busy.map(|&status| status.into()).collect()));
    let mut pages = request.into_paginator().send();
    let mut summaries = Vec::new();
    loop {
        *polls += 1;
        let Some(page) = aws.call(CloudFormation, "ListStacks", pages.try_next()).await? else {
            break;
        };
        summaries.extend(page.stack_summaries.into_iter().flatten());
        if page.next_token.is_none_or(|token| token.is_empty()) {
            break;
        }
    }
    let statuses = summaries
        .into_iter()
        .filter_map(|s| Some((s.stack_id?, Status::new(s.stack_status?.as_str()))));
    Ok(statuses.filter(|(_, status)| status.is_in_progress()).collect())
}
