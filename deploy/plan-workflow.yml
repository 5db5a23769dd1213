# Posts keelctl's plan on each pull request. Copy it to .github/workflows/, and set the repository
# variables KEELCTL_URL, KEELCTL_SHA256, PLAN_ROLE_ARN and AWS_REGION.
name: plan

on:
  pull_request:
    paths: [infra/**]

permissions:
  contents: read
  id-token: write
  pull-requests: write

concurrency:
  group: plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # A fork's pull request gets no credentials.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install keelctl
        env:
          URL: ${{ vars.KEELCTL_URL }}
          SHA256: ${{ vars.KEELCTL_SHA256 }}
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location "$URL" --output keelctl.tar.gz
          echo "$SHA256  keelctl.tar.gz" | sha256sum --check
          tar -xzf keelctl.tar.gz --strip-components=1
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PLAN_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      - name: Plan
        id: plan
        run: keelctl plan -f infra -o markdown >"$RUNNER_TEMP/plan.md"

      # Also after a failure, so that the last commit's plan does not stay up as if it were this one's.
      - name: Comment
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          plan=$RUNNER_TEMP/plan.md
          run=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
          cat "$plan" >>"$GITHUB_STEP_SUMMARY"
          if [[ ! -s $plan ]]; then
            echo "### keelctl plan failed: $run" >"$plan"
          elif (($(wc -c <"$plan") > 65000)); then
            printf '%s\n\nThe plan is too long for a comment: %s\n' "$(head -n 1 "$plan")" "$run" >"$plan.short"
            plan=$plan.short
          fi
          gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file "$plan" --edit-last --create-if-none
