//! Local code and nested templates.

use std::fs::{self, File};
use std::time::SystemTime;

use keelctl_manifest::template::Template;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::manifest;
use crate::support::{Cloud, Server, ministack, tool};

const BUCKET: &str = "keelctl-123456789012-us-west-2";
const ROLE: &str = "Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: run
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: 'sts:AssumeRole'}]
";

fn function(id: &str, code: &str) -> String {
    format!(
        "  {id}:\n    Type: AWS::Lambda::Function\n    Properties: {{FunctionName: {id}, Role: !Sub 'arn:aws:iam::${{AWS::AccountId}}:role/${{Role}}', Runtime: python3.13, Handler: app.main, Code: {code}}}\n"
    )
}

/// A stack with three levels of nested stacks, and two functions and a layer in the last.
fn check_out(cloud: &Cloud, folder: &str) {
    let nest = |id: &str, path: &str| {
        format!(
            "Resources:\n  {id}: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: {path}}}}}\n"
        )
    };
    let layer = "  Layer: {Type: AWS::Lambda::LayerVersion, Properties: {LayerName: lib, Content: ../../lib}}\n";
    for (name, text) in [
        ("it.yaml", manifest("shop", "t.yaml")),
        ("t.yaml", nest("A", "a/a.yaml")),
        ("a/a.yaml", nest("B", "./b/b.yaml")),
        ("a/b/b.yaml", nest("C", "c.yaml")),
        (
            "a/b/c.yaml",
            [ROLE, &function("Api", "../../api"), &function("Job", "../../job/app.py"), layer]
                .concat(),
        ),
        ("api/app.py", "main = 1\n".to_owned()),
        ("job/app.py", "main = 2\n".to_owned()),
        ("lib/python/x.py", "x = 3\n".to_owned()),
    ] {
        cloud.write(&format!("{folder}/{name}"), text);
    }
}

fn second_checkout(cloud: &Cloud) {
    check_out(cloud, "two");
    File::open(cloud.path("two/api/app.py")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

#[test]
fn unchanged_code_is_no_change_anywhere_and_one_byte_changes_one_function() {
    let cloud = Cloud::new();
    check_out(&cloud, "one");
    cloud.without_writes(|| {
        cloud.run("plan -f one/it.yaml").ok().says(&format!("+ bucket/{BUCKET}"))
    });
    cloud.run("apply -f one/it.yaml --yes").ok();
    let bucket = cloud.the("S3::Bucket");
    assert_eq!(bucket["PublicAccessBlockConfiguration"]["RestrictPublicBuckets"], true);
    assert!(bucket["BucketEncryption"].to_string().contains("AES256"));

    second_checkout(&cloud);
    cloud.without_writes(|| cloud.run("apply -f two/it.yaml --yes").ok().says("No changes."));
    cloud.edit("two/api/app.py", "1", "7");
    let changes = cloud.run("plan -f two/it.yaml -o json --out saved").ok().changes();
    let inside: Vec<_> = changes.iter().filter(|it| it.contains("/C/")).collect();
    assert!(
        matches!(inside[..], [it] if it.starts_with("update stack/shop/A/B/C/Api: Code.S3Key")),
        "{changes:#?}"
    );
    cloud.edit("two/job/app.py", "2", "8");
    cloud.without_writes(|| {
        cloud.run("apply --plan saved --yes").exits(3).says("the local files of stack shop")
    });
    cloud.edit("two/job/app.py", "8", "2");
    cloud.forget_calls();
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(cloud.writes().iter().filter(|it| it.starts_with("PutObject")).count(), 1);

    cloud.edit("two/a/b/c.yaml", "Handler: app.main, ", "");
    cloud
        .run("apply -f two/it.yaml --yes")
        .exits(1)
        .says("A/B/C/Api (AWS::Lambda::Function, two/a/b/c.yaml:8)");
}

#[test]
fn a_bucket_that_is_not_known_to_be_ours_gets_nothing() {
    let cloud = Cloud::new();
    check_out(&cloud, ".");
    cloud.fault(json!({"kind": "call", "action": "ListObjectsV2", "effect": "accessDenied"}));
    cloud.without_writes(|| {
        cloud.apply().exits(3).says("it is another account's").says("--template-bucket")
    });
    cloud.bucket("theirs");
    cloud.run("apply -f it.yaml --yes --s3-bucket theirs").ok();
    assert_eq!(cloud.ids("S3::Bucket"), ["theirs"]);
}

#[test]
#[ignore = "needs ministack"]
fn the_same_repository_deploys_against_ministack() {
    let (cloud, _home) = ministack();
    check_out(&cloud, "one");
    cloud.run("apply -f one/it.yaml --yes").ok();
    let code = |name: &str| {
        let (_, body) = cloud.request(
            "lambda",
            "GET",
            &format!("/2015-03-31/functions/{name}"),
            ("text/plain", ""),
        );
        serde_json::from_str::<Value>(&body).unwrap()["Configuration"]["CodeSha256"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let before = ["Api", "Job"].map(code);
    second_checkout(&cloud);
    cloud.run("plan -f two/it.yaml --detailed-exitcode").ok();
    cloud.edit("two/api/app.py", "1", "7");
    // It makes no change sets for nested stacks, so nothing tells what happens inside them.
    cloud.run("apply -f two/it.yaml --yes --allow-destroy stack/shop/A").ok();
    assert!(code("Api") != before[0] && code("Job") == before[1]);
}

#[test]
#[ignore = "needs python"]
fn a_large_function_is_never_held_in_memory() {
    let cloud = Cloud::with(&manifest("shop", "t.yaml"));
    cloud.write("t.yaml", [ROLE, &function("Big", "src")].concat());
    cloud.write("src/app.py", "");
    let measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=2); \
        print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == 'darwin' else 10))";
    let peak = || -> u32 {
        let mut command = cloud.command(tool("python", "python"));
        command.args([
            "-c",
            measure,
            env!("CARGO_BIN_EXE_keelctl"),
            "apply",
            "-f",
            "it.yaml",
            "--yes",
        ]);
        Server::start(&mut command).finish().ok().stdout.trim().parse().unwrap()
    };
    // Most of the peak is the pages of a debug build's own code.
    let small = peak();
    File::create(cloud.path("src/model")).unwrap().set_len(200_000_000).unwrap();
    let large = peak();
    assert!(large < small + 20, "{small} MiB, then {large} MiB");
}

#[test]
#[ignore = "needs peers"]
fn each_kind_of_local_path_is_packaged_as_the_aws_cli_does() {
    let mut template = String::from(
        "Transform: AWS::Serverless-2016-10-31
Metadata:
  AWS::ServerlessRepo::Application: {ReadmeUrl: file.txt, LicenseUrl: ./file.txt}
Mappings:
  Fn::Transform: {Name: AWS::Include, Parameters: {Location: file.txt}}
Resources:
  Fn::ForEach::Each: [X, [a], {'In${X}': {Type: AWS::Lambda::Function, Properties: {Code: src}}}]
  Bare: {Type: AWS::Serverless::Function, Properties: {Handler: x}}
",
    );
    for (index, (kind, properties)) in [
        ("ApiGateway::RestApi", "BodyS3Location: file.txt"),
        ("AppSync::FunctionConfiguration", "RequestMappingTemplateS3Location: file.txt, ResponseMappingTemplateS3Location: file.txt"),
        ("AppSync::GraphQLSchema", "DefinitionS3Location: file.txt"),
        ("AppSync::Resolver", "RequestMappingTemplateS3Location: file.txt, ResponseMappingTemplateS3Location: file.txt"),
        ("CloudFormation::Stack", "TemplateURL: inner/t.yaml"),
        ("CloudFormation::Stack", "TemplateURL: 'https://example.com/t'"),
        ("CodeCommit::Repository", "Code: {S3: src, BranchName: main}"),
        ("ElasticBeanstalk::ApplicationVersion", "SourceBundle: src"),
        ("Glue::Job", "Command: {Name: etl, ScriptLocation: file.txt}"),
        ("Lambda::Function", "Code: file.txt, Timeout: 3, Role: !GetAtt Bare.Arn"),
        ("Lambda::Function", "Code: 's3://theirs/a/b.zip?versionId=7'"),
        ("Lambda::Function", "Code: {ZipFile: x}"),
        ("Lambda::LayerVersion", "Content: \"src\""),
        ("Serverless::Api", "DefinitionUri: file.txt"),
        ("Serverless::Application", "Location: inner/t.yaml"),
        ("Serverless::Function", "CodeUri: src/"),
        ("Serverless::Function", "CodeUri: 's3://theirs/a.zip'"),
        ("Serverless::LayerVersion", "ContentUri: src"),
        ("Serverless::StateMachine", "DefinitionUri: file.txt"),
        ("StepFunctions::StateMachine", "DefinitionS3Location: file.txt"),
    ]
    .into_iter()
    .enumerate()
    {
        template += &format!("  R{index}: {{Type: AWS::{kind}, Properties: {{{properties}}}}}\n");
    }
    let cloud = Cloud::with(&manifest("shop", "t.yaml"));
    cloud.bucket("ours");
    cloud.write("t.yaml", template);
    cloud.write(
        "inner/t.yaml",
        "Resources: {F: {Type: AWS::Lambda::Function, Properties: {Code: ../src}}}",
    );
    cloud.write("src/app.py", "x");
    cloud.write("file.txt", "y");
    let mut aws = cloud.command(tool("peers", "aws"));
    aws.args("cloudformation package --template-file t.yaml --s3-bucket ours --output-template-file theirs.yaml".split(' '));
    Server::start(aws.env("AWS_DEFAULT_REGION", "us-west-2")).finish().ok();
    cloud.run("render -f it.yaml --s3-bucket ours --out-dir out").ok();

    let key = Regex::new("(keelctl/)?[0-9a-f]{32,64}(\\.[a-z]+)?").unwrap();
    let without_keys = |text: &str| {
        let text = text.replace(&cloud.endpoint, "https://s3.us-west-2.amazonaws.com");
        Template::parse("", &key.replace_all(&text, "KEY")).unwrap().value().clone()
    };
    let theirs = cloud.read("theirs.yaml");
    assert_eq!(without_keys(&cloud.read("out/us-west-2/shop.json")), without_keys(&theirs));
    let inner = Regex::new("/ours/[0-9a-f]+\\.template").unwrap().find(&theirs).unwrap();
    let ours = fs::read_dir(cloud.path("out/us-west-2/nested")).unwrap().next().unwrap().unwrap();
    let ours = fs::read_to_string(ours.path()).unwrap();
    assert_eq!(without_keys(&ours), without_keys(&cloud.s3("GET", inner.as_str(), "")));
}
