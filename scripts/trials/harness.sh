# What the trials of scripts/try-on-aws are written with. They all work in one scratch folder, where
# `log` has all output, `said` the last command's, and `remove.sh` the commands that clean up.
#
# shellcheck shell=bash disable=SC2154 # scripts/try-on-aws sets the variables.

NOT_TRIED=77

random_hex() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

# trial TITLE COMMAND...: the subshell lets a failure end this trial and no other.
trial() {
  local began=$SECONDS status
  current=$1
  shift
  echo "see its output" >why
  set +e
  printf '\n== %s\n' "$current" | tee -ai log
  # Bash ignores -e in a subshell that is tested with `if` or `||`.
  (
    set -e
    trap 'exit 130' INT TERM HUP
    "$@"
  )
  status=$?
  set -e
  case $status in
    0) echo "passed in $((SECONDS - began)) s: $current" ;;
    "$NOT_TRIED") echo "not tried: $current ($(cat why))" ;;
    *) echo "FAILED: $current ($(cat why))" ;;
  esac >>results
  current=''
}

fail() {
  echo "$1" | tee why >&2
  exit 1
}

# not_tried_if REASON: an empty reason lets the trial go on.
not_tried_if() {
  [[ -n $1 ]] || return 0
  echo "$1" >why
  exit "$NOT_TRIED"
}

logged() {
  printf '\n$ %s\n' "${1##*/} ${*:2}" | tee -ai log || true
  # After Ctrl-C, keelctl still has something to say.
  "$@" </dev/null 2>&1 | tee -i said | tee -ai log
  return "${PIPESTATUS[0]}"
}

# exits CODE ARGUMENTS...: runs keelctl, which must exit with that code.
exits() {
  local status=0
  logged "${keelctl[@]}" "${@:2}" || status=$?
  [[ $status -eq $1 ]] || fail "keelctl ${*:2} exited with $status, not $1"
}

run() { exits 0 "$@"; }

run_aws() { logged "${aws[@]}" "$@" || fail "aws $1 $2 failed"; }

# keelctl pads and wraps its lines, so any run of white space counts as one space.
has_said() { [[ $(tr -s '[:space:]' ' ' <said) == *"$1"* ]]; }

says() { has_said "$1" || fail "the output lacks '$1'"; }

never_says() { ! has_said "$1" || fail "the output has '$1'"; }

prints() { grep -qFx -- "$1" said || fail "the output is not '$1'"; }

# converge FILE TEXT [FLAGS...]: the apply must say TEXT, and the next plan must be empty.
converge() {
  run apply --yes -f "$1" "${@:3}"
  says "$2"
  run plan --detailed-exitcode -f "$1"
}

# edit FILE OLD NEW: replaces the first OLD.
edit() {
  local text
  text=$(cat "$1")
  [[ $text == *"$2"* ]] || fail "$1 has no '$2' to edit"
  printf '%s\n' "${text%%"$2"*}$3${text#*"$2"}" >"$1"
}

# at_the_end COMMAND...: call it before making the thing, so that no interruption falls between the
# two. The newest command runs first.
at_the_end() {
  { printf '%q ' "$@" && echo && cat remove.sh; } >remove.new
  mv remove.new remove.sh
}

# Leaves in remove.sh the commands that failed, and fails if there are any.
remove_all() {
  local line absent='\((ParameterNotFound|ResourceNotFoundException|NoSuchBucket)\)'
  : >remove.new
  while IFS= read -r line; do
    eval "logged $line" && continue
    # Unlike keelctl, the AWS CLI fails on what is gone already.
    [[ $line == aws\ * ]] && grep -qE "$absent" said && continue
    printf '%s\n' "$line" >>remove.new
  done <remove.sh
  mv remove.new remove.sh
  [[ ! -s remove.sh ]]
}
