//! Tokens, TLS, protocol versions and health.

use levelset_cluster::proto::{SyncRequest, patches_client::PatchesClient};
use tonic::{Code, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::support::*;

fn with_channel<T>(worker: &Worker, call: impl AsyncFnOnce(Channel) -> T) -> T {
    let endpoint = Channel::from_shared(format!("http://{}", worker.address)).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async { call(endpoint.connect().await.unwrap()).await })
}

#[test]
fn off_loopback_a_worker_needs_a_token_and_tls() {
    let sandbox = Sandbox::new();
    sandbox.write("token", "s3cret\n");
    for flags in ["", "--token-file token"] {
        sandbox.run(&format!("worker --listen 0.0.0.0:0 {flags}")).fails(2, &["--tls-cert", "--insecure"]);
    }
}

#[test]
fn only_the_right_token_over_trusted_tls_is_served() {
    let mut sandbox = Sandbox::with_logs();
    for name in ["ours", "theirs"] {
        let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        sandbox.write(&format!("{name}.crt"), issued.cert.pem());
        sandbox.write(&format!("{name}.key"), issued.signing_key.serialize_pem());
    }
    sandbox.write("token", "s3cret\n");
    let worker = Worker::start(&sandbox, "--token-file token --tls-cert ours.crt --tls-key ours.key --log-level debug");
    let fit = format!(
        "fit --input logs {CLICKS} --model model.json --workers localhost:{} --log-level debug",
        worker.address.port()
    );
    sandbox.run(&format!("{fit} --tls-ca ours.crt")).fails(2, &["token is missing or wrong"]);
    sandbox.set("LEVELSET_TOKEN", "guess");
    sandbox.run(&format!("{fit} --tls-ca ours.crt")).fails(2, &["token is missing or wrong"]);
    sandbox.set("LEVELSET_TOKEN", "s3cret");
    sandbox.run(&format!("{fit} --tls-ca theirs.crt")).fails(2, &["certificate"]);
    sandbox.run(&format!("{fit} --tls-ca ours.crt --tls-name elsewhere")).fails(2, &["certificate"]);
    sandbox.run(&format!("{fit} --worker-wait 1")).fails(75, &["no worker", "--tls-ca"]);
    let plain = Worker::start(&sandbox, "");
    sandbox
        .run(&format!("{fit},{} --tls-ca ours.crt", plain.address).replace(" --log-level debug", ""))
        .fails(2, &["does not speak TLS"]);
    assert_eq!(worker.metric("items_done_total"), 0);

    let run = sandbox.run(&format!("{fit} --tls-ca ours.crt --summary -"));
    assert_eq!(run.summary()["workers"]["used"], 1);
    assert_eq!(sandbox.text("model.json"), sandbox.text("expected.json"));
    worker.process.signal("TERM");
    assert!(![run.stdout, run.stderr, worker.process.finish().stderr].concat().contains("s3cret"));
}

#[test]
fn a_worker_takes_up_a_rotated_token_and_certificate() {
    let sandbox = Sandbox::with_logs();
    let issue = |name: &str| {
        let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        sandbox.write(&format!("{name}.crt"), issued.cert.pem());
        sandbox.write(&format!("{name}.key"), issued.signing_key.serialize_pem());
        sandbox.write(&format!("{name}.token"), name);
    };
    let mount =
        |name: &str, kind: &str| sandbox.write(&format!("mounted.{kind}"), sandbox.text(&format!("{name}.{kind}")));
    ["old", "new"].into_iter().for_each(issue);
    ["crt", "key", "token"].into_iter().for_each(|kind| mount("old", kind));
    let worker = Worker::start(&sandbox, "--token-file mounted.token --tls-cert mounted.crt --tls-key mounted.key");
    let audit = |authority: &str, token: &str| {
        let access = format!(
            "--workers localhost:{} --tls-ca {authority}.crt --token-file {token}.token",
            worker.address.port()
        );
        sandbox.run(&format!("audit --input logs/0.parquet {CLICKS} {access}"))
    };
    // Halfway through, the key does not fit the certificate and the token is empty.
    mount("new", "crt");
    sandbox.write("mounted.token", "");
    audit("old", "old").fails(0, &[]);
    ["key", "token"].into_iter().for_each(|kind| mount("new", kind));
    audit("new", "new").fails(0, &[]);
    audit("new", "old").fails(2, &["token is missing or wrong"]);
    audit("old", "new").fails(2, &["certificate"]);
}

#[test]
fn an_open_connection_keeps_its_token_through_a_rotation() {
    let sandbox = Sandbox::new();
    sandbox.write("token", "old");
    let worker = Worker::start(&sandbox, "--token-file token");
    let is_admitted = async |channel: &Channel, token: &str| {
        let mut request = tonic::Request::new(SyncRequest::default());
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        PatchesClient::new(channel.clone()).sync(request).await.unwrap_err().code() != Code::Unauthenticated
    };
    with_channel(&worker, async |channel| {
        assert!(is_admitted(&channel, "old").await);
        sandbox.write("token", "new");
        for (token, expected) in [("old", true), ("new", true), ("guess", false), ("", false)] {
            assert_eq!(is_admitted(&channel, token).await, expected, "{token}");
        }
    });
    assert!(!with_channel(&worker, async |channel| is_admitted(&channel, "old").await));
}

#[test]
fn the_plan_service_needs_the_token_and_health_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("token", "s3cret");
    let (guarded, open) = (Worker::start(&sandbox, "--token-file token"), Worker::start(&sandbox, ""));
    let ask_for_info = async |channel: Channel| {
        let mut client = tonic::client::Grpc::new(channel);
        client.ready().await.unwrap();
        let path = "/worker.WorkerService/GetWorkerInfo".parse().unwrap();
        client
            .unary::<(), (), _>(tonic::Request::new(()), path, tonic_prost::ProstCodec::default())
            .await
            .map(drop)
            .map_err(|status| status.code())
    };
    assert_eq!(with_channel(&open, ask_for_info), Ok(()));
    assert_eq!(with_channel(&guarded, ask_for_info), Err(Code::Unauthenticated));
    let health =
        with_channel(&guarded, async |channel| HealthClient::new(channel).check(HealthCheckRequest::default()).await);
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    assert!(guarded.get("/healthz").contains("200 OK"));
}

#[test]
fn another_protocol_is_refused_by_name() {
    let worker = Worker::start(&Sandbox::new(), "");
    let request = SyncRequest { protocol: "0 of levelset 0.0.1".into(), ..SyncRequest::default() };
    let refusal = with_channel(&worker, async |channel| PatchesClient::new(channel).sync(request).await).unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    assert!(refusal.message().contains("0.0.1") && refusal.message().contains(env!("CARGO_PKG_VERSION")));
}
