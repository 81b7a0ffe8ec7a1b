//! What the build makes of the `.proto` files.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MessageDescriptor};

#[allow(unreachable_pub, dead_code)]
pub(crate) mod allocation {
    tonic::include_proto!("allocation");
}

#[allow(unreachable_pub, dead_code)]
pub(crate) mod agent {
    tonic::include_proto!("muster.agent.v1");
}

/// An encoded `FileDescriptorSet`, imports included.
pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

pub(crate) fn descriptor(full_name: &'static str) -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build checked the descriptors"));
    POOL.get_message_by_name(full_name).expect("callers name messages of the .proto files")
}
