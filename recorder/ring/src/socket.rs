//! How a process finds the collector: an abstract Unix socket, named in its environment.
//!
//! The agent connects, sends its hello with the region's descriptor, and closes both. It never
//! waits for an answer and keeps no descriptor, so it works in children that close theirs. Each
//! end checks that the other is the same user.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::geteuid;

use crate::{Hello, Region, Session};

const MAX_HELLO_BYTES: usize = 128 << 10;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

impl Session {
    fn open(&self) -> io::Result<(OwnedFd, SocketAddrUnix)> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        Ok((
            socket,
            SocketAddrUnix::new_abstract_name(self.socket.as_bytes())?,
        ))
    }

    /// Introduces this process to the collector.
    pub fn attach(&self, hello: &Hello, region: Option<BorrowedFd>) -> io::Result<()> {
        let socket = self.connect()?;
        // Another user's collector learns that it misses a process, and nothing more.
        if peer(&socket)?.uid != geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let bytes = postcard::to_allocvec(hello).map_err(|_| io::ErrorKind::InvalidInput)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(region.as_slice()));
        net::sendmsg(
            &socket,
            &[IoSlice::new(&bytes)],
            &mut control,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    }

    /// Whether the collector has ended. Any other failure to reach it proves nothing.
    pub fn is_over(&self) -> bool {
        self.connect()
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }

    fn connect(&self) -> io::Result<OwnedFd> {
        let (socket, address) = self.open()?;
        net::connect(&socket, &address)?;
        Ok(socket)
    }
}

/// A process that has connected, with what it sent or why that is of no use.
pub struct Attachment {
    pub pid: u32,
    pub outcome: io::Result<(Hello, Option<Region>)>,
}

/// The collector's end. It never blocks.
pub struct Listener {
    socket: OwnedFd,
    /// Processes of this user that have connected and not yet said hello.
    silent: Vec<(u32, OwnedFd)>,
}

impl Listener {
    pub fn bind(session: &Session) -> io::Result<Self> {
        let (socket, address) = session.open()?;
        net::bind(&socket, &address)?;
        net::listen(&socket, i32::MAX)?;
        Ok(Self {
            socket,
            silent: Vec::new(),
        })
    }

    /// The processes that have attached since the last call.
    pub fn accept(&mut self) -> Vec<Attachment> {
        let mut attached = Vec::new();
        let mut connections = std::mem::take(&mut self.silent).into_iter();
        while let Some((pid, connection)) = connections
            .next()
            .or_else(|| self.next_connection(&mut attached))
        {
            match receive(&connection) {
                Ok(None) => {}
                Ok(Some(sent)) => attached.push(Attachment {
                    pid,
                    outcome: Ok(sent),
                }),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.silent.push((pid, connection));
                }
                Err(error) => attached.push(Attachment {
                    pid,
                    outcome: Err(error),
                }),
            }
        }
        attached
    }

    /// Whether a process has connected and is about to speak, which polling the socket misses.
    pub fn is_owed_a_hello(&self) -> bool {
        !self.silent.is_empty()
    }

    fn next_connection(&self, refused: &mut Vec<Attachment>) -> Option<(u32, OwnedFd)> {
        loop {
            let connection = net::accept_with(&self.socket, FLAGS).ok()?;
            let Ok(peer) = peer(&connection) else {
                continue;
            };
            let pid = peer.pid as u32;
            if peer.uid == geteuid().as_raw() {
                return Some((pid, connection));
            }
            let cause = "it runs as another user; run gprec as that user";
            refused.push(Attachment {
                pid,
                outcome: Err(io::Error::other(cause)),
            });
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// rustix's own call cannot represent the pid 0 of a peer outside our pid namespace.
fn peer(socket: &OwnedFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: u32::MAX,
    };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the option's value is a `ucred`, and `length` is the size of the one that we pass.
    let status = unsafe {
        let value = (&raw mut peer).cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &mut length,
        )
    };
    if status == 0 {
        Ok(peer)
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Returns `None` if the peer closed the connection without a word, as [`Session::is_over`] does.
fn receive(connection: &OwnedFd) -> io::Result<Option<(Hello, Option<Region>)>> {
    let mut bytes = vec![0; MAX_HELLO_BYTES];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut bytes)];
    let length = match net::recvmsg(connection, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) {
        Ok(message) if message.bytes > 0 => message.bytes,
        Ok(_) | Err(Errno::CONNRESET) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let hello: Hello = postcard::from_bytes(&bytes[..length])
        .map_err(|_| io::Error::other("its first message is malformed"))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let region = match (hello.geometry, file) {
        (Some(geometry), Some(file)) => Some(Region::open(&file, geometry)?),
        (Some(_), None) => return Err(io::Error::other("its shared memory did not arrive")),
        (None, _) => None,
    };
    Ok(Some((hello, region)))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{Clock, Geometry, Settings};

    #[test]
    fn records_outlive_the_agents_mapping() {
        let socket = format!("gprec-test-{}", std::process::id());
        let session = Session {
            socket,
            clock: Clock::Tsc,
            settings: Settings::default(),
        };
        assert!(session.is_over());
        let mut listener = Listener::bind(&session).unwrap();
        assert!(!session.is_over());

        let geometry = Geometry::within(1 << 20).unwrap();
        let hello = Hello {
            geometry: Some(geometry),
            name: "app".into(),
            ..Hello::default()
        };
        let (region, file) = Region::create(geometry).unwrap();
        session.attach(&hello, Some(file.as_fd())).unwrap();
        assert!(region.producer(0).try_push(&[7]));
        drop((region, file));

        let [attachment] = listener.accept().try_into().ok().unwrap();
        let (received, region) = attachment.outcome.unwrap();
        assert_eq!((attachment.pid, received), (std::process::id(), hello));
        let mut words = Vec::new();
        region
            .unwrap()
            .consumers()
            .next()
            .unwrap()
            .drain(&mut 0, &mut words)
            .unwrap();
        assert_eq!(words, [7]);
    }
}
