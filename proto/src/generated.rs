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

#[allow(unreachable_pub)]
pub(crate) mod resource {
    tonic::include_proto!("resource");
}

#[allow(unreachable_pub)]
pub(crate) mod sdk {
    tonic::include_proto!("agones.dev.sdk");
}

#[allow(unreachable_pub)]
pub(crate) mod beta {
    tonic::include_proto!("agones.dev.sdk.beta");
}

#[allow(unreachable_pub)]
pub(crate) mod alpha {
    tonic::include_proto!("agones.dev.sdk.alpha");
}

/// An encoded `FileDescriptorSet`, imports included. It leaves out the SDK.
pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

pub(crate) fn descriptor(full_name: &'static str) -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build checked the descriptors"));
    POOL.get_message_by_name(full_name).expect("callers name messages of the .proto files")
}
