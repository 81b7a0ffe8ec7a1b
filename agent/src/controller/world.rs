//! All that the controller knows, and the work that each change to it brings.

use super::mirror::{Mirror, News, Objects};
use super::queue::Queue;
use super::server::{Digest, PortLedger};
use crate::runtime::{Feed, Node, Workload};
use crate::store::{Key, Kind};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Server(Key),
}

pub(super) enum Update {
    Stored(Kind, News),
    Workloads(Box<Feed<Key, Workload>>),
    Nodes(Feed<String, Node>),
}

#[derive(Default)]
pub(super) struct World {
    pub(super) servers: Objects<Digest>,
    pub(super) workloads: Mirror<Key, Workload>,
    pub(super) nodes: Mirror<String, Node>,
    pub(super) ports: PortLedger,
    pub(super) queue: Queue<Job>,
}

impl World {
    pub(super) const KINDS: [Kind; 1] = [Kind::GameServer];

    /// False during a listing, when what is missing may just not have been shown yet.
    pub(super) fn is_whole(&self) -> bool {
        self.servers.is_whole() && self.workloads.is_whole() && self.nodes.is_whole()
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Stored(Kind::GameServer, news) => self.hear_of_servers(news),
            Update::Stored(..) => {}
            Update::Workloads(feed) => {
                for changed in self.workloads.follow(*feed).into_iter().filter(|it| it.old != it.new) {
                    self.queue.add(Job::Server(changed.key));
                }
            }
            Update::Nodes(feed) => {
                for changed in self.nodes.follow(feed).into_iter().filter(|it| it.old != it.new) {
                    let there =
                        self.workloads.iter().filter(|(_, it)| it.node.as_ref() == Some(&changed.key));
                    there.for_each(|(key, _)| self.queue.add(Job::Server(key.clone())));
                }
            }
        }
    }

    fn hear_of_servers(&mut self, news: News) {
        for changed in self.servers.hear(news) {
            match &changed.new {
                Some(server) => self.ports.observe(&changed.key, &server.digest),
                None => self.ports.free(&changed.key),
            }
            self.queue.add(Job::Server(changed.key));
        }
    }
}
