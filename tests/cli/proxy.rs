//! A proxy in front of a real apiserver, which turns some requests away.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
};

/// Gives its port. `refuse` gets each request's first line, and gives the status line to answer with, if any.
pub fn start(upstream: u16, refuse: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let refuse = Arc::new(refuse);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let refuse = refuse.clone();
            std::thread::spawn(move || serve(client, upstream, &*refuse));
        }
    });
    port
}

fn serve(mut client: TcpStream, upstream: u16, refuse: &dyn Fn(&str) -> Option<&'static str>) -> std::io::Result<()> {
    let mut request = BufReader::new(client.try_clone()?);
    let mut first_line = String::new();
    request.read_line(&mut first_line)?;
    if let Some(status) = refuse(&first_line) {
        write!(client, "HTTP/1.1 {status}\r\nContent-Length: 9\r\nConnection: close\r\n\r\nTry later")?;
        client.shutdown(Shutdown::Write)?;
        return std::io::copy(&mut request, &mut std::io::sink()).map(drop);
    }
    let mut server = TcpStream::connect(("127.0.0.1", upstream))?;
    // One request for each connection, so that every one is seen.
    write!(server, "{first_line}Connection: close\r\n")?;
    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || std::io::copy(&mut request, &mut to_server));
    std::io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}
