//! Applies the files named on the command line, and prints each step as it ends.
//!
//! `cargo run --example apply -- examples/cluster.yaml`

use std::process::ExitCode;
use std::sync::Arc;

use keelctl::{Error, Event, Manifests, PlanOptions, Progress, Session, Settings, Unattended};

struct Printer;

impl Progress for Printer {
    fn report(&self, event: Event) {
        match event {
            Event::Done { step } => println!("done: {step}"),
            Event::Failed { step, failure } => println!("failed: {step}: {failure}"),
            _ => {}
        }
    }
}

async fn apply(paths: Vec<String>) -> Result<(), Error> {
    let settings = Settings::default();
    let manifests = Manifests::load(&paths, &settings)?;
    let session = Session::new(settings);

    let plan = session.plan(&manifests, &PlanOptions::default()).await?;
    plan.changes().for_each(|change| println!("{:?} {}", change.action, change.address));

    let mut operator = Unattended::default();
    operator.progress = Some(Arc::new(Printer));
    session.apply(&manifests, &PlanOptions::default(), &mut operator).await?;

    for cluster in session.status(&manifests).await?.clusters {
        println!("{} is {}", cluster.name, cluster.status);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<ExitCode, tokio::task::JoinError> {
    // A session's futures are Send, so a server can run many at once.
    Ok(match tokio::spawn(apply(std::env::args().skip(1).collect())).await? {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(if error.is_refusal() { 3 } else { 1 })
        }
    })
}
