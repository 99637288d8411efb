//! A bucket in memory that speaks enough of S3 and of Azure, and misbehaves as a test tells it to.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::support::*;

pub struct Request {
    pub method: String,
    pub key: String,
    pub query: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

pub enum Reply {
    Plain(u16, Vec<(&'static str, String)>, Vec<u8>),
    /// The connection is reset, since the request's body is left unread.
    Reset,
    Silence,
}

pub fn status(code: u16) -> Reply {
    xml(code, "")
}

pub fn xml(code: u16, body: impl Into<String>) -> Reply {
    Reply::Plain(code, Vec::new(), body.into().into())
}

/// It sees a request before its body is read, and may answer in the bucket's place.
type Rule = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Vec<u8>>,
    listed: Vec<String>,
    rule: Option<Rule>,
    /// After each 64 KiB of a body, in either direction.
    pause: Duration,
}

pub struct Store(Arc<Mutex<State>>);

impl Store {
    /// Points the sandbox's `s3://b` and `az://b` at a new bucket, with its logs under `team/logs/`.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        sandbox.set("AWS_ENDPOINT_URL", &url);
        sandbox.set("AZURE_STORAGE_ENDPOINT", &url);
        sandbox.set("AZURE_STORAGE_ACCOUNT_NAME", "dummy");
        sandbox.set("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk=");
        let store = Self(Arc::default());
        for file in sandbox.files("logs") {
            store.put(&format!("team/logs/{file}"), std::fs::read(sandbox.path("logs").join(&file)).unwrap());
        }
        let state = store.0.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        store
    }

    pub fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.0.lock().unwrap().objects.insert(key.to_owned(), content.into());
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.0.lock().unwrap().objects.get(key).cloned()
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.lock().unwrap().objects.keys().cloned().collect()
    }

    /// Each key that a listing has given out.
    pub fn listed(&self) -> Vec<String> {
        self.0.lock().unwrap().listed.clone()
    }

    pub fn rule(&self, rule: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.0.lock().unwrap().rule = Some(Box::new(rule));
    }

    pub fn slow_down(&self, pause: Duration) {
        self.0.lock().unwrap().pause = pause;
    }
}

fn decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    // One byte at a time, so that the body stays in the socket.
    let mut lines = BufReader::with_capacity(1, stream).lines().map_while(Result::ok);
    let Some(first) = lines.next() else { return Ok(()) };
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.map_while(header).collect();
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else { panic!("{first}") };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pair = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (name.to_owned(), decode(&value.replace('+', " ")))
    };
    let key = decode(path.strip_prefix("/b/").unwrap_or_default());
    let query = query.split('&').map(pair).collect();
    let mut request = Request { method: method.to_owned(), key, query, headers, body: Vec::new() };

    let ruled = state.lock().unwrap().rule.as_mut().and_then(|rule| rule(&request));
    let pause = state.lock().unwrap().pause;
    match ruled {
        Some(Reply::Reset) => return stream.peek(&mut [0]).map(drop),
        Some(Reply::Silence) => return std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
        _ => {}
    }
    let mut body = stream.take(request.headers.get("content-length").map_or(0, |len| len.parse().unwrap()));
    while (&mut body).take(1 << 16).read_to_end(&mut request.body)? == 1 << 16 {
        std::thread::sleep(pause);
    }
    let Reply::Plain(code, headers, body) = ruled.unwrap_or_else(|| state.lock().unwrap().answer(&request)) else {
        unreachable!()
    };
    // A refusal of a bulk deletion names the key.
    let asked = String::from_utf8_lossy(&request.body);
    let body = match asked.split_once("<Key>").and_then(|(_, rest)| rest.split_once('<')) {
        Some((key, _)) => String::from_utf8(body).unwrap().replace("{key}", key).into_bytes(),
        None => body,
    };
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let common =
        format!("connection: close\r\netag: \"v\"\r\nlast-modified: {MODIFIED}\r\ncontent-length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {code} \r\n{headers}{common}\r\n\r\n").as_bytes())?;
    for piece in body.chunks(1 << 16).filter(|_| method != "HEAD") {
        stream.write_all(piece)?;
        std::thread::sleep(if piece.len() == 1 << 16 { pause } else { Duration::ZERO });
    }
    Ok(())
}

const MODIFIED: &str = "Mon, 01 Jan 2024 00:00:00 GMT";

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        let Request { method, key, query, headers, body } = request;
        let source = headers.get("x-amz-copy-source").or(headers.get("x-ms-copy-source"));
        let operation = query.get("comp").map(String::as_str);
        match (method.as_str(), self.objects.get(key)) {
            ("GET", _) if key.is_empty() => self.list(request),
            ("GET" | "HEAD", None) => status(404),
            ("GET" | "HEAD", Some(object)) => match headers.get("range").and_then(|range| range[6..].split_once('-')) {
                Some((first, last)) => {
                    let part = object[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
                    Reply::Plain(206, vec![("content-range", format!("bytes {first}-{last}/{}", object.len()))], part)
                }
                None => Reply::Plain(200, Vec::new(), object.clone()),
            },
            ("POST", _) if query.contains_key("uploads") => xml(200, "<R><UploadId>1</UploadId></R>"),
            ("POST", _) if query.contains_key("delete") => {
                let keys = str::from_utf8(body).unwrap().split("<Key>").skip(1);
                keys.for_each(|rest| _ = self.objects.remove(rest.split_once('<').unwrap().0));
                xml(200, "<DeleteResult><Deleted><Key>any</Key></Deleted></DeleteResult>")
            }
            // It is an Azure account without bulk deletion.
            ("POST", _) if operation == Some("batch") => status(400),
            ("PUT", _) if operation == Some("block") => status(201),
            ("PUT", Some(_)) if headers.contains_key("if-none-match") => status(412),
            ("PUT", _) => {
                let copied = source.map(|source| self.objects[decode(source).split_once("b/").unwrap().1].clone());
                self.objects.insert(key.clone(), copied.unwrap_or_else(|| body.clone()));
                status(200)
            }
            ("DELETE", _) => {
                self.objects.retain(|own, _| own != key || query.contains_key("uploadId"));
                status(204)
            }
            _ => panic!("{method} {key} {query:?}"),
        }
    }

    fn list(&mut self, Request { query, .. }: &Request) -> Reply {
        let (prefix, is_azure) = (query.get("prefix").cloned().unwrap_or_default(), query.contains_key("comp"));
        let mut entries = BTreeSet::new();
        for (key, object) in self.objects.iter().filter(|(key, _)| key.starts_with(&prefix)) {
            let slash = key[prefix.len()..].find('/').filter(|_| query.contains_key("delimiter"));
            let name = &key[..slash.map_or(key.len(), |slash| prefix.len() + slash + 1)];
            self.listed.push(name.to_owned());
            let (name, size) = (name.replace('&', "&amp;").replace('\t', "&#x9;"), object.len());
            entries.insert(match (slash, is_azure) {
                (Some(_), false) => format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"),
                (Some(_), true) => format!("<BlobPrefix><Name>{name}</Name></BlobPrefix>"),
                (None, false) => format!(
                    "<Contents><Key>{name}</Key><Size>{size}</Size><ETag>\"v\"</ETag>\
                     <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
                ),
                (None, true) => format!(
                    "<Blob><Name>{name}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified><Etag>v</Etag>\
                     <Content-Length>{size}</Content-Length><Content-Type>x</Content-Type></Properties></Blob>"
                ),
            });
        }
        let entries: String = entries.into_iter().collect();
        xml(200, if is_azure { format!("<R><Blobs>{entries}</Blobs></R>") } else { format!("<R>{entries}</R>") })
    }
}
