# Plans every environment of a keelctl project on each pull request, and applies on merge. Copy it to
# .github/workflows/, and set the repository variables KEELCTL_URL, KEELCTL_SHA256, AWS_REGION,
# PLAN_ROLE_ARN and APPLY_ROLE_ARN. Let only the main branch assume the second role.
name: keelctl

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write
  pull-requests: write

# A newer commit cancels a plan, but waits for an apply.
concurrency:
  group: keelctl-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  keelctl:
    # A fork's pull request gets no credentials.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    env:
      # For `assumeRoleARN: arn:aws:iam::ACCOUNT:role/keelctl-${env.KEELCTL_ACCESS}` in keelctl.yaml.
      KEELCTL_ACCESS: ${{ github.event_name == 'push' && 'apply' || 'plan' }}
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

      - name: Sign in to plan
        if: github.event_name == 'pull_request'
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PLAN_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      - name: Plan
        id: plan
        if: github.event_name == 'pull_request'
        run: keelctl plan --all-envs -o markdown >"$RUNNER_TEMP/plan.md"

      # Also after a failure, so that the last commit's plan does not stay up as if it were this one's.
      - name: Comment
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          OUTCOME: ${{ steps.plan.outcome }}
        run: |
          plan=$RUNNER_TEMP/plan.md
          if [[ $OUTCOME != success ]]; then
            run=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID
            { printf '### keelctl plan failed: %s\n\n' "$run"; cat "$plan"; } >"$plan.failed"
            plan=$plan.failed
          fi
          cat "$plan" >>"$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file "$plan" --edit-last --create-if-none

      # The role's longest session must be three hours or more, to outlast a rollout.
      - name: Sign in to apply
        if: github.event_name == 'push'
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.APPLY_ROLE_ARN }}
          role-duration-seconds: 10800
          aws-region: ${{ vars.AWS_REGION }}

      # It stops at anything that may lose data, which a person then applies with --allow-destroy.
      - name: Apply
        if: github.event_name == 'push'
        run: keelctl apply --all-envs --yes --timeout 170m
