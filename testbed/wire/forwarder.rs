//! The thread that moves every frame of an emulated network.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::{Duration, UNIX_EPOCH};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::EventFd;
use slab::Slab;

use super::frame::{Frame, Segmenter, is_untimed_handshake};
use super::{Job, Outcome, Packet, PathKey, Punctuality, Stamps, Switches};
use crate::testbed::capture::Pcap;
use crate::testbed::error::{Context, Result};
use crate::testbed::patch_panel::PatchPanel;
use crate::testbed::plan::Plan;
use crate::testbed::sys::{self, Ring};
use crate::testbed::{address, now};

/// How many packets are taken in, and how many frames passed on, in one turn. Each frame may draw an answer, so with
/// more of those the ring would overflow whenever this thread is behind.
const INTAKE: usize = 1024;
const OUTPUT: usize = 256;
/// How many frames back a segment looks for one of its own link to join.
const JOINING_REACH: usize = 32;
/// More frames than any network's buffers hold that one thread can serve; about a gigabyte.
const MOST_HELD: usize = 600_000;
/// A handshake that is not timed must not cost its flow a timeout, so it is sent again at once, this often.
const HANDSHAKE_TRIES: u8 = 16;

struct Held {
    frame: Frame,
    path: PathKey,
    tries: u8,
}

struct Capture {
    cable: usize,
    path: PathBuf,
    file: std::io::Result<Pcap>,
}

pub struct Forwarder {
    pub switches: Box<dyn Switches>,
    ring: Ring,
    jobs: Receiver<Job>,
    /// The two ends of each link.
    ends: Vec<(usize, usize)>,
    host_count: usize,
    joining_reach: usize,
    clock: quanta::Clock,
    /// When this began, by that clock and as a time of day.
    began: (quanta::Instant, Duration),
    segmenter: Segmenter,
    fresh: Vec<Frame>,
    /// The frames that are in the switches, by their tags.
    held: Slab<Held>,
    outcomes: Vec<Outcome>,
    /// Frames that have crossed their last link, that link, and when.
    due: VecDeque<(Held, usize, Duration)>,
    leaving: Vec<(usize, Frame)>,
    captures: Vec<Capture>,
    stamps: Stamps,
    punctuality: Punctuality,
}

impl Forwarder {
    pub fn new(
        plan: &Plan,
        switches: Box<dyn Switches>,
        ring: Ring,
        jobs: Receiver<Job>,
        stamps: Stamps,
    ) -> Result<Self> {
        let capture = |(link, path): &(usize, PathBuf)| {
            let file = File::create(path).to(format_args!("write {}", path.display()))?;
            Ok(Capture { cable: link / 2, path: path.clone(), file: Pcap::new(file) })
        };
        let clock = quanta::Clock::new();
        Ok(Self {
            switches,
            ring,
            jobs,
            ends: plan.links.iter().map(|link| (link.from, link.to)).collect(),
            host_count: plan.host_count,
            joining_reach: if plan.joins_segments { JOINING_REACH } else { 0 },
            began: (clock.now(), UNIX_EPOCH.elapsed().unwrap_or_default()),
            clock,
            segmenter: Segmenter::default(),
            fresh: Vec::new(),
            held: Slab::new(),
            outcomes: Vec::new(),
            due: VecDeque::new(),
            leaving: Vec::new(),
            captures: plan.captures.iter().map(capture).collect::<Result<_>>()?,
            stamps,
            punctuality: Punctuality::default(),
        })
    }

    fn now(&self) -> Duration {
        self.clock.now().duration_since(self.began.0)
    }

    pub fn run(mut self, wakeup: &EventFd) {
        // Without this, timers are up to 50 µs late, which is no reason to stop.
        let _ = nix::sys::prctl::set_timerslack(1);
        // With one CPU, spinning would hold up the very senders that it waits for.
        let has_company = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        let waking = if has_company { PatchPanel::WAKING } else { Duration::ZERO };
        loop {
            let now = self.now();
            let is_drained = (0..INTAKE).any(|_| !self.take_in());
            if is_drained {
                self.run_until(now);
            }
            self.obey();
            if self.pass_on() || !is_drained {
                continue;
            }
            let wait = self.switches.next_event().map(|next| next.saturating_sub(self.now() + waking));
            if wait == Some(Duration::ZERO) {
                std::hint::spin_loop();
                continue;
            }
            let mut sources = [self.ring.socket().as_fd(), wakeup.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            // However the wait ends, the loop looks again.
            let _ = ppoll(&mut sources, wait.map(Into::into), None);
            if sources[1].any() == Some(true) {
                let _ = wakeup.read();
            }
        }
    }

    fn obey(&mut self) {
        while let Ok(job) = self.jobs.try_recv() {
            job(self);
        }
    }

    /// Takes one packet from a host, unless none waits.
    fn take_in(&mut self) -> bool {
        let (segmenter, fresh) = (&mut self.segmenter, &mut self.fresh);
        let Some((interface, age)) = self.ring.take(|arrival| {
            segmenter.cut(arrival.bytes, fresh);
            (arrival.interface, arrival.age())
        }) else {
            return false;
        };
        // It enters its port as of when its host sent it, however long this thread took to notice.
        self.run_until(self.now().saturating_sub(age));
        let from = address::link_at_panel(interface).map(|link| self.ends[link].0);
        let path = self.fresh.first().zip(from).and_then(|(frame, from)| frame.path(from, self.host_count));
        if let Some(PathKey::Pinned { flow, is_back: false }) = path {
            self.stamps.of(flow).note_departure(|| now().saturating_sub(age));
        }
        let mut fresh = std::mem::take(&mut self.fresh);
        for (frame, path) in fresh.drain(..).zip(path.into_iter().cycle()) {
            if self.held.len() < MOST_HELD {
                let tag = self.held.insert(Held { frame, path, tries: 0 });
                self.send(tag);
            } else {
                self.punctuality.missed += 1;
            }
        }
        self.fresh = fresh;
        true
    }

    fn send(&mut self, tag: usize) {
        let Held { frame, path, tries } = &mut self.held[tag];
        *tries += 1;
        // Programs mean other things by the DSCP, and the kernel's network puts them all in the first class too.
        let class = if matches!(path, PathKey::Pinned { .. }) { frame.class() } else { 0 };
        let (size, is_markable) = (frame.bytes().len(), frame.is_markable());
        let packet = Packet { tag: tag as u32, path: *path, size, class, is_markable };
        if self.switches.send(packet) {
            return;
        }
        // A new flow's route may still be on its way here.
        self.obey();
        if !self.switches.send(packet) {
            self.held.remove(tag);
        }
    }

    fn run_until(&mut self, time: Duration) {
        let mut outcomes = std::mem::take(&mut self.outcomes);
        self.switches.run_until(time, &mut outcomes);
        for outcome in outcomes.drain(..) {
            match outcome {
                Outcome::Crossed { tag, link, at, is_marked, is_last } => {
                    self.cross(tag as usize, link, at, is_marked);
                    self.due.extend(is_last.then(|| (self.held.remove(tag as usize), link, at)));
                }
                Outcome::Lost { tag } => self.lose(tag as usize),
            }
        }
        self.outcomes = outcomes;
    }

    fn cross(&mut self, tag: usize, link: usize, at: Duration, is_marked: bool) {
        let (frame, (from, to)) = (&mut self.held[tag].frame, self.ends[link]);
        frame.address(from, to);
        if is_marked {
            frame.mark();
        }
        for capture in self.captures.iter_mut().filter(|capture| capture.cable == link / 2) {
            let write = |file: &mut Pcap| file.write(self.began.1 + at, frame.bytes().len(), frame.bytes());
            if let Ok(Err(cause)) = capture.file.as_mut().map(write) {
                capture.file = Err(cause);
            }
        }
    }

    fn lose(&mut self, tag: usize) {
        let Held { frame, tries, .. } = &self.held[tag];
        if is_untimed_handshake(frame.noted()) && *tries < HANDSHAKE_TRIES {
            self.send(tag)
        } else {
            drop(self.held.remove(tag))
        }
    }

    /// Hands the frames that are due to their hosts, and returns whether there were any.
    fn pass_on(&mut self) -> bool {
        if self.due.is_empty() {
            return false;
        }
        let (time, shared_time) = (self.now(), now());
        for (Held { frame, path, .. }, link, at) in self.due.drain(..self.due.len().min(OUTPUT)) {
            self.punctuality.record(time.saturating_sub(at));
            if let PathKey::Pinned { flow, is_back: false } = path {
                self.stamps.of(flow).note_arrival(shared_time);
            }
            // Segments are due together only when this thread is behind. Joined, they cost less, and it catches up.
            let before = self.leaving.iter_mut().rev().take(self.joining_reach).find(|(other, _)| *other == link);
            if !before.is_some_and(|(_, before)| before.join(&frame)) {
                self.leaving.push((link, frame));
            }
        }
        let frames = self.leaving.iter().map(|(link, frame)| (address::panel_interface(link ^ 1), frame.noted()));
        self.punctuality.missed += sys::send_frames(self.ring.socket(), frames);
        self.leaving.clear();
        true
    }

    pub fn punctuality(&mut self) -> Result<Punctuality> {
        self.punctuality.missed += sys::frames_missed(self.ring.socket()).to("read a packet socket's counters")?;
        Ok(self.punctuality)
    }

    pub fn finish_captures(&mut self) -> Result<()> {
        let finish =
            |Capture { path, file, .. }| file.and_then(Pcap::finish).to(format_args!("write {}", path.display()));
        self.captures.drain(..).try_for_each(finish)
    }
}
