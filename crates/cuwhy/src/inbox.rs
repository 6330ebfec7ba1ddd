//! The receiving end of the channel from the checked processes.

use report::{Address, Event, Message};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};

/// Further connections wait in the kernel, so that many processes cannot use up cuwhy's descriptors.
const MOST_CONNECTIONS: usize = 128;

/// One connection, and what has come through it.
pub struct Letter {
    pub process: u32,
    /// `None` if the sender died while it wrote.
    pub event: Option<Event>,
    pub file: Option<OwnedFd>,
    /// A sender that waits goes on when this is closed.
    pub connection: UnixStream,
    is_ours: bool,
    bytes: Vec<u8>,
}

impl Letter {
    fn new(connection: UnixStream) -> io::Result<Self> {
        let sender = rustix::net::sockopt::socket_peercred(&connection)?;
        let (process, is_ours) = (sender.pid.as_raw_pid() as u32, sender.uid == rustix::process::geteuid());
        Ok(Self { process, event: None, file: None, connection, is_ours, bytes: Vec::new() })
    }

    /// Takes what has arrived, and says whether that is all.
    fn read(&mut self) -> bool {
        let mut chunk = [0; 1 << 14];
        while !self.bytes.ends_with(b"\n") {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut files = RecvAncillaryBuffer::new(&mut space);
            let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
            match rustix::net::recvmsg(&self.connection, &mut [IoSliceMut::new(&mut chunk)], &mut files, flags) {
                Ok(received) if received.bytes > 0 => self.bytes.extend_from_slice(&chunk[..received.bytes]),
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return false,
                _ => break,
            }
            if let Some(RecvAncillaryMessage::ScmRights(mut passed)) = files.drain().next() {
                self.file = passed.next();
            }
        }
        true
    }
}

pub struct Inbox {
    listeners: Vec<UnixListener>,
    secret: u64,
    unfinished: Vec<Letter>,
}

impl Inbox {
    pub fn open(address: &Address) -> io::Result<Self> {
        let listen = |socket| {
            UnixListener::bind_addr(socket).and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        };
        let listeners = address.sockets()?.iter().map(listen).collect::<io::Result<_>>()?;
        Ok(Self { listeners, secret: address.secret, unfinished: Vec::new() })
    }

    /// One of these becomes readable when there is more to take.
    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let connections = self.unfinished.iter().map(|letter| letter.connection.as_fd());
        self.listeners.iter().map(AsFd::as_fd).chain(connections)
    }

    /// The letters that are whole by now. Those of one thread come in the order in which it sent them.
    pub fn take(&mut self) -> Vec<Letter> {
        let incoming = self.listeners.iter().flat_map(|listener| listener.incoming().map_while(Result::ok));
        let room = MOST_CONNECTIONS.saturating_sub(self.unfinished.len());
        self.unfinished.extend(incoming.take(room).flat_map(Letter::new));
        let mut whole: Vec<Letter> = self.unfinished.extract_if(.., Letter::read).collect();
        whole.retain_mut(|letter| match serde_json::from_slice::<Message>(&letter.bytes) {
            Ok(message) => {
                letter.event = Some(message.event);
                message.secret == self.secret
            }
            Err(_) => letter.is_ours,
        });
        whole
    }
}
