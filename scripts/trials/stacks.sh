# The trials that need no cluster. Each has stacks of its own, and so depends on no other.
#
# shellcheck shell=bash disable=SC2154 # scripts/try-on-aws sets the variables.

stack_trials() {
  trial "a stack's create and update, with text that is not ASCII" try_update
  trial "a rename, by a stack refactoring" try_rename
  trial "a create in the empty stack of an unexecuted change set" try_empty_stack
  trial "rollbacks, and recovery from a failed create and a failed update" try_failures
  trial "a stack's export and adoption" try_adoption
  trial "a changed Fn::GetStackOutput" try_stack_output
  trial "a reference to Parameter Store" try_ssm_reference
  trial "a reference to Secrets Manager" try_secret_reference
  trial "an import" try_import
  trial "drift, and its repair" try_drift
  trial "a second account, by an assumed role" try_second_account
}

# By name, since a destroy needs files whose references still resolve.
delete_at_the_end() {
  at_the_end "${keelctl[@]}" stack delete "$name-$1" --yes --adopt --allow-destroy "stack/$name-$1*"
}

# manifest ID [FIELDS]: writes ID.yaml, for the stack NAME-ID with the template ID.cfn.
manifest() {
  cat >"$1.yaml" <<YAML
apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata: {name: $name-$1}
spec: {region: $region, templatePath: $1.cfn${2:+, $2}}
YAML
}

new_stack() {
  delete_at_the_end "$1"
  manifest "$@"
}

# template ID VALUE: one parameter of Parameter Store, which is free and quick to make.
template() {
  cat >"$1.cfn" <<YAML
Resources:
  Setting: {Type: AWS::SSM::Parameter, Properties: {Name: /$name/$1, Type: String, Value: $2}}
Outputs:
  Value: {Value: !GetAtt Setting.Value}
YAML
}

deploy() { exits "$1" stack deploy "$name-$2" --template-file "$2.cfn" --yes "${@:3}"; }

has_value() {
  run stack outputs "$name-$1" Value
  prints "$2"
}

has_status() {
  run stack explain "$name-$1" -o json
  says "\"$2\""
}

try_update() {
  new_stack update
  template update one
  echo "Description: Café" >>update.cfn
  converge update.yaml "$name-update"
  edit update.cfn 'one}' 'two}'
  converge update.yaml Setting
  has_value update two
}

try_rename() {
  new_stack rename
  printf '%s\n' 'Resources: {Jobs: {Type: AWS::SQS::Queue}}' 'Outputs: {Value: {Value: !Ref Jobs}}' >rename.cfn
  converge rename.yaml Jobs
  run stack outputs "$name-rename" Value
  local queue
  queue=$(grep '^http' said)
  edit rename.cfn Jobs Work
  edit rename.cfn Jobs Work
  manifest rename 'moved: [{from: Jobs, to: Work}]'
  converge rename.yaml Work
  has_value rename "$queue"
}

try_empty_stack() {
  delete_at_the_end empty
  template empty one
  deploy 0 empty --no-execute-changeset
  has_status empty REVIEW_IN_PROGRESS
  template empty two
  deploy 0 empty
  has_value empty two
}

try_failures() {
  local queue='Resources: {Queue: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 30}}}'
  # SQS refuses this timeout, which CloudFormation learns only by trying.
  local wrong=${queue/30/99999}
  delete_at_the_end fail
  echo "$wrong" >fail.cfn
  deploy 1 fail
  says VisibilityTimeout
  has_status fail ROLLBACK_COMPLETE
  echo "$queue" >fail.cfn
  deploy 0 fail
  echo "$wrong" >fail.cfn
  deploy 1 fail
  has_status fail UPDATE_ROLLBACK_COMPLETE
  deploy 1 fail --disable-rollback
  has_status fail UPDATE_FAILED
  run stack recover "$name-fail" --yes
  has_status fail UPDATE_ROLLBACK_COMPLETE
}

try_adoption() {
  delete_at_the_end adopt
  template adopt one
  deploy 0 adopt
  run stack export "$name-adopt" --out-dir exported
  exits 3 apply --yes -f exported
  converge exported "$name-adopt" --adopt
  # An adoption must not update the stack.
  has_status adopt CREATE_COMPLETE
}

# The reader's template stays the same, so it changes only if CloudFormation reads the output again.
try_stack_output() {
  new_stack source
  new_stack reader
  template source one
  template reader "{'Fn::GetStackOutput': {StackName: $name-source, OutputName: Word}}"
  echo "  Word: {Value: first}" >>source.cfn
  { cat source.yaml && echo --- && cat reader.yaml; } >both.yaml
  converge both.yaml "$name-reader"
  has_value reader first
  edit source.cfn first second
  converge both.yaml "$name-reader"
  has_value reader second
}

try_ssm_reference() {
  delete_at_the_end stored
  new_stack ssm "stackParameters: [{key: In, value: '\${ssm./$name/stored}'}]"
  template ssm '!Ref In'
  echo "Parameters: {In: {Type: String}}" >>ssm.cfn
  local word
  for word in first second; do
    template stored "$word"
    deploy 0 stored
    converge ssm.yaml "$name-ssm"
    has_value ssm "$word"
  done
}

try_secret_reference() {
  not_tried_if "$no_aws"
  at_the_end "${aws[@]}" secretsmanager delete-secret --secret-id "$name" --force-delete-without-recovery
  echo "{\"word\": \"$secret\"}" >secret.json
  run_aws secretsmanager create-secret --name "$name" --secret-string file://secret.json
  new_stack secret "stackParameters: [{key: In, value: '\${secret.$name#word}'}]"
  template secret '!Ref In'
  edit secret.cfn '!GetAtt Setting.Value' none
  echo "Parameters: {In: {Type: String, NoEcho: true}}" >>secret.cfn
  converge secret.yaml "$name-secret"
  # Not logged, since it prints the secret.
  "${aws[@]}" ssm get-parameter --name "/$name/secret" --query Parameter.Value >said
  grep -qFx "$secret" said || fail "the secret did not reach the stack"
  ! grep -qF "$secret" log || fail "keelctl printed the secret"
}

try_import() {
  not_tried_if "$no_aws"
  at_the_end "${aws[@]}" ssm delete-parameter --name "/$name/import"
  run_aws ssm put-parameter --name "/$name/import" --type String --value one
  new_stack import "imports: [{logicalId: Setting, identifier: {Name: /$name/import}}]"
  template import one
  edit import.cfn Properties: 'DeletionPolicy: Retain, Properties:'
  converge import.yaml import
  # Only a stack that holds the parameter can change it.
  edit import.cfn 'one}' 'two}'
  converge import.yaml Setting
  run_aws ssm get-parameter --name "/$name/import" --query Parameter.Value
  prints two
}

try_drift() {
  not_tried_if "$no_aws"
  new_stack drift
  template drift one
  converge drift.yaml "$name-drift"
  run_aws ssm put-parameter --name "/$name/drift" --type String --value drifted --overwrite
  exits 2 plan --drift --detailed-exitcode -f drift.yaml
  says drifted
  converge drift.yaml Setting --repair-drift
  run stack drift "$name-drift" --detailed-exitcode
  run_aws ssm get-parameter --name "/$name/drift" --query Parameter.Value
  prints one
}

try_second_account() {
  not_tried_if "$no_role"
  local project=(--project project.yaml --env other) other
  other=$(cut -d: -f5 <<<"$role")
  manifest other
  template other one
  cat >project.yaml <<YAML
apiVersion: keelctl/v1alpha1
kind: Project
metadata: {name: $name}
spec:
  files: [other.yaml]
  environments: [{name: other, account: "$other", region: $region, assumeRoleARN: "$role"}]
YAML
  # If the role cannot be assumed, nothing is made, and no removal should be asked for.
  run plan --read-only "${project[@]}"
  # A destroy also deletes the project's record under /keelctl/.
  at_the_end "${keelctl[@]}" destroy --yes "${project[@]}" --allow-destroy "stack/$name-other*"
  run apply --yes "${project[@]}"
  run status --detailed-exitcode "${project[@]}"
  says "$other"
  exits 1 stack outputs "$name-other"
  says "there is no stack"
}
