//! A plain HTTP server with fault injection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn matches_route(&self, method: &str, part_of_path: &str) -> bool {
        self.method == method && self.path.contains(part_of_path)
    }

    pub(crate) fn get_query_value(&self, key: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.path.split_once('?')?.1.as_bytes());
        pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    }
}

#[derive(Clone)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub(crate) fn from_status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub(crate) fn from_body(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::from_status(200) }
    }

    /// As `from_body`, but honours `Range: bytes=FIRST-[LAST]`.
    pub(crate) fn from_file(request: &Request, body: &[u8]) -> Self {
        let range = request.headers.get("range").and_then(|range| range[6..].split_once('-'));
        let Some((first, last)) = range else { return Self::from_body(body) };
        let first: usize = first.parse().unwrap();
        if first >= body.len() {
            return Self::from_status(416);
        }
        let last = last.parse().unwrap_or(usize::MAX).min(body.len() - 1);
        Self { status: 206, ..Self::from_body(&body[first..=last]) }
            .with_header("Content-Range", format!("bytes {first}-{last}/{}", body.len()))
    }

    pub(crate) fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

#[derive(Clone)]
pub(crate) enum Fault {
    /// Respond with this instead of calling the handler.
    Answer(Reply),
    /// Close the connection instead of calling the handler.
    Drop,
    /// Close the connection after this many bytes of the body.
    Cut(usize),
    /// Stop sending after this many bytes of the body.
    Stall(usize),
    /// Send the body at about this many bytes per second.
    Throttle(usize),
    /// Flip a bit of the body.
    Corrupt,
}

type FaultInjector = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

struct ServerState {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    faults: Mutex<FaultInjector>,
    log: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

pub(crate) struct Server {
    /// `127.0.0.1:PORT`.
    pub address: String,
    state: Arc<ServerState>,
}

impl Server {
    pub(crate) fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(ServerState {
            handler: Box::new(handler),
            faults: Mutex::new(Box::new(|_| None)),
            log: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), state: state.clone() };
        thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !state.stopped.load(Ordering::SeqCst)) {
                let state = state.clone();
                thread::spawn(move || serve_connection(&stream, &state));
            }
        });
        server
    }

    /// Serves files by their path, such as `/a/b.txt`, with ranges.
    pub(crate) fn serve_files(files: BTreeMap<String, Vec<u8>>) -> Self {
        Self::start(move |request| match files.get(&request.path) {
            Some(body) => Reply::from_file(request, body),
            None => Reply::from_status(404),
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Calls `faults` for each subsequent request.
    pub(crate) fn inject_faults(
        &self,
        faults: impl FnMut(&Request) -> Option<Fault> + Send + 'static,
    ) {
        *self.state.faults.lock().unwrap() = Box::new(faults);
    }

    /// Injects `fault` into the next `times` requests with `method` and `part_of_path`.
    pub(crate) fn fail_requests(
        &self,
        method: &str,
        part_of_path: &str,
        mut times: usize,
        fault: Fault,
    ) {
        let method = method.to_owned();
        let part = part_of_path.to_owned();
        self.inject_faults(move |request| {
            (times > 0 && request.matches_route(&method, &part)).then(|| {
                times -= 1;
                fault.clone()
            })
        });
    }

    /// The requests since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.log.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

fn serve_connection(mut stream: &TcpStream, state: &ServerState) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader)? {
        state.log.lock().unwrap().push(request.clone());
        let fault = state.faults.lock().unwrap()(&request);
        let mut reply = match &fault {
            Some(Fault::Drop) => return Ok(()),
            Some(Fault::Answer(reply)) => reply.clone(),
            _ => (state.handler)(&request),
        };
        write!(stream, "HTTP/1.1 {} X\r\nContent-Length: {}\r\n", reply.status, reply.body.len())?;
        for (name, value) in &reply.headers {
            stream.write_all(format!("{name}: {value}\r\n").as_bytes())?;
        }
        stream.write_all(b"\r\n")?;
        match fault {
            _ if request.method == "HEAD" => reply.body.clear(),
            Some(Fault::Corrupt) => reply.body.iter_mut().rev().take(1).for_each(|byte| *byte ^= 1),
            Some(Fault::Cut(bytes) | Fault::Stall(bytes)) => reply.body.truncate(bytes),
            _ => {}
        }
        match fault {
            Some(Fault::Throttle(rate)) => write_at_rate(stream, &reply.body, rate)?,
            _ => stream.write_all(&reply.body)?,
        }
        if matches!(fault, Some(Fault::Cut(_))) {
            break;
        }
    }
    Ok(())
}

fn write_at_rate(mut stream: &TcpStream, body: &[u8], bytes_per_second: usize) -> io::Result<()> {
    for chunk in body.chunks(bytes_per_second / 50) {
        thread::sleep(Duration::from_millis(20));
        stream.write_all(chunk)?;
    }
    Ok(())
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<Request>> {
    // A TLS handshake gets the response of a plain web server.
    if reader.fill_buf()?.first() == Some(&0x16) {
        reader.get_mut().write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(reader, &mut io::sink())?;
    }
    let lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lines: Vec<_> = lines.collect();
    let Some(first) = lines.first() else { return Ok(None) };
    let mut tokens = first.split(' ').map(str::to_owned);
    let headers = lines[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok(tokens.next().zip(tokens.next()).map(|(method, path)| Request {
        method,
        path,
        headers,
        body,
    }))
}
