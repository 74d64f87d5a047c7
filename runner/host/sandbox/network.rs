//! A network namespace, and the threads that carry connections across its border.
//!
//! A socket belongs to the namespace of the thread that made it. So one thread stays outside, and makes sockets on request.

use std::{
    fs, io,
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    os::fd::AsRawFd,
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::{
    libc,
    sched::{CloneFlags, unshare},
    sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, send, socket},
};

use super::Network;

const POLL: Duration = Duration::from_millis(25);
const LOOPBACK_INDEX: u32 = 1;

#[derive(Clone)]
struct Outside(mpsc::Sender<Box<dyn FnOnce() + Send>>);

pub(super) fn enter(Network { server, published }: &Network) -> io::Result<()> {
    let outside = Outside::start()?;
    unshare(CloneFlags::CLONE_NEWNET)?;
    bring_up_loopback()?;
    // As a container runtime does. Where /proc is read-only, only ports under 1024 are lost.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");

    for (&inner, &outer) in published {
        let outside = outside.clone();
        let connect = move || TcpStream::connect((Ipv4Addr::LOCALHOST, inner));
        spawn(move || {
            while connect().is_err() {
                thread::sleep(POLL);
            }
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, outer));
            forward(&outside.run(move || TcpListener::bind(address))?, connect)
        })?;
    }
    let (server, listener) = (*server, TcpListener::bind(server)?);
    spawn(move || forward(&listener, || outside.run(move || TcpStream::connect(server))))
}

impl Outside {
    fn start() -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::Builder::new().spawn(move || jobs.into_iter().for_each(|job| job()))?;
        Ok(Self(sender))
    }

    fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (sender, outcome) = mpsc::channel();
        let _ = self.0.send(Box::new(move || drop(sender.send(job()))));
        outcome.recv().map_err(io::Error::other)?
    }
}

/// Sends `RTM_NEWLINK`, since `ip` may not be installed and the ioctl would take unsafe code.
fn bring_up_loopback() -> io::Result<()> {
    let (length, up) = (32_u32.to_ne_bytes(), libc::IFF_UP.to_ne_bytes());
    let header = [&length[..], &libc::RTM_NEWLINK.to_ne_bytes(), &(libc::NLM_F_REQUEST as u16).to_ne_bytes(), &[0; 8]];
    let link = [&[0; 4][..], &LOOPBACK_INDEX.to_ne_bytes(), &up, &up];
    let route = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    send(route.as_raw_fd(), &[header.concat(), link.concat()].concat(), MsgFlags::empty())?;
    Ok(())
}

fn forward(listener: &TcpListener, connect: impl Fn() -> io::Result<TcpStream>) -> io::Result<()> {
    loop {
        let joined = listener.accept().and_then(|(caller, _)| {
            let callee = connect()?;
            copy(caller.try_clone()?, callee.try_clone()?)?;
            copy(callee, caller)
        });
        // A caller whose server is down just loses its connection.
        if joined.is_err() {
            thread::sleep(POLL);
        }
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    spawn(move || {
        let copied = io::copy(&mut from, &mut to);
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    })
}

fn spawn(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    thread::Builder::new().spawn(work).map(drop)
}
