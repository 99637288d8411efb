//! `gs://` and `az://` reach their endpoint with their credentials. S3 has a real store in `tests/services`.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{Receiver, channel},
};

use crate::support::*;

/// Serves one object at every path, and hands over the head of each request.
fn serve(object: Vec<u8>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (first, last) =
                range.map_or((0, object.len() - 1), |(first, last)| (first.parse().unwrap(), last.parse().unwrap()));
            _ = sender.send(head.join("\n"));
            let (status, size) = (if range.is_some() { "206 Partial Content" } else { "200 OK" }, object.len());
            let headers = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\netag: \"v1\"\r\nlast-modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\
                 content-length: {}\r\ncontent-range: bytes {first}-{last}/{size}\r\n\r\n",
                last + 1 - first
            );
            _ = stream
                .write_all(&[headers.as_bytes(), if range.is_some() { &object[first..=last] } else { &[] }].concat());
        }
    });
    (url, requests)
}

#[test]
fn google_and_azure_urls_are_read_through_their_own_settings() {
    let (mut sandbox, logs) = (Sandbox::new(), clicks(2000, 1));
    sandbox.parquet("t.parquet", &logs);
    let expected = sandbox.model("t.parquet", CLICKS);
    let (url, requests) = serve(to_parquet(&logs, 2000));
    let account =
        r#"{"disable_oauth": true, "client_email": "dummy", "private_key": "dummy", "private_key_id": "dummy"}"#;
    for (name, value) in [
        ("GOOGLE_BASE_URL", url.as_str()),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", account),
        ("AZURE_STORAGE_ENDPOINT", &url),
        ("AZURE_STORAGE_ACCOUNT_NAME", "dummy"),
        ("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk="),
    ] {
        sandbox.set(name, value);
    }
    for (scheme, sign) in [("gs", "GET /logs/"), ("az", "authorization: SharedKey dummy:")] {
        assert_eq!(sandbox.model(&format!("{scheme}://logs/t.parquet"), CLICKS), expected);
        let last = requests.try_iter().last().unwrap();
        assert!(last.contains(sign) && last.contains("if-match: \"v1\""), "{last}");
    }
}
