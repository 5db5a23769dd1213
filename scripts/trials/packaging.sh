# The trials of packaging. They need the AWS CLI, because keelctl deletes no bucket or object.
#
# shellcheck shell=bash disable=SC2154 # scripts/try-on-aws sets the variables.

packaging_trials() {
  trial "packaging of local code and a nested template" try_packaging
  trial "the making of keelctl's own bucket" try_own_bucket
}

# Only the trial's folder is emptied, so a bucket that someone else has begun to use stays.
delete_bucket_at_the_end() {
  at_the_end "${aws[@]}" s3api delete-bucket --bucket "$1" --expected-bucket-owner "$account"
  at_the_end "${aws[@]}" s3 rm "s3://$1/$name/" --recursive
}

# nest ID: writes ID.cfn, whose nested stack has the template ID-inner.cfn.
nest() {
  cat >"$1.cfn" <<YAML
Resources:
  Inner: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: $1-inner.cfn}}
Outputs:
  Value: {Value: !GetAtt Inner.Outputs.Value}
YAML
}

try_packaging() {
  not_tried_if "$no_aws"
  local flags=(--s3-bucket "$name" --s3-prefix "$name" --capabilities CAPABILITY_IAM CAPABILITY_AUTO_EXPAND)
  delete_bucket_at_the_end "$name"
  run_aws s3 mb "s3://$name"
  delete_at_the_end code
  nest code
  # The function is never called, so it makes no log group.
  cat >code-inner.cfn <<YAML
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
  Function:
    Type: AWS::Lambda::Function
    Properties: {FunctionName: $name, Code: src, Runtime: python3.13, Handler: app.main, Role: !GetAtt Role.Arn}
Outputs:
  Value: {Value: !Ref Function}
YAML
  mkdir src
  echo "def main(event, context): return 1" >src/app.py
  deploy 0 code "${flags[@]}"
  has_value code "$name"
  edit src/app.py 1 2
  deploy 0 code "${flags[@]}"
  says Inner/Function
  has_status code UPDATE_COMPLETE
  deploy 0 code "${flags[@]}"
  says "No changes"
}

# This bucket's name is not the trial's own, so it is used only if S3 says that there is none.
try_own_bucket() {
  not_tried_if "$no_aws"
  local bucket=keelctl-$account-$region
  if logged "${aws[@]}" s3api head-bucket --bucket "$bucket" || ! has_said "(404)"; then
    not_tried_if "the bucket may be there already, and is left alone"
  fi
  delete_bucket_at_the_end "$bucket"
  delete_at_the_end bucket
  nest bucket
  template bucket-inner one
  deploy 0 bucket --s3-prefix "$name"
  says "bucket/$bucket"
  has_value bucket one
}
