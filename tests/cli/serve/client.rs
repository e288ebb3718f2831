//! An HTTP client that binds a source address and sends paths without normalizing them.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};

pub(crate) struct RawHttpClient {
    pub source: IpAddr,
    pub server: SocketAddr,
}

pub(crate) struct HttpResponse {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

impl RawHttpClient {
    pub(crate) fn get(&self, path: &str) -> HttpResponse {
        self.request_with_header("GET", path, "")
    }

    /// `header` is one line, or nothing.
    pub(crate) fn request_with_header(
        &self,
        method: &str,
        path: &str,
        header: &str,
    ) -> HttpResponse {
        HttpResponse::from_stream(self.send_request(method, path, header))
    }

    pub(crate) fn send_request(&self, method: &str, path: &str, header: &str) -> TcpStream {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((self.source, 0).into()).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let mut stream = runtime.block_on(socket.connect(self.server)).unwrap().into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        let head =
            format!("{method} /{path} HTTP/1.1\r\nHost: boot\r\nConnection: close\r\n{header}");
        stream.write_all(format!("{}\r\n\r\n", head.trim_end()).as_bytes()).unwrap();
        stream
    }
}

impl HttpResponse {
    pub(crate) fn from_stream(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let end = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        let head = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
        Self { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(end + 4) }
    }

    #[track_caller]
    pub(crate) fn into_text(self) -> String {
        assert_eq!(self.status, 200, "{}", self.head);
        String::from_utf8(self.body).unwrap()
    }
}
