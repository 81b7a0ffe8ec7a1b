//! Compiles the `.proto` files in pure Rust, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=schema");
    let files = [
        "allocation.proto",
        "resource.proto",
        "muster/agent/v1/agent.proto",
        "muster/agent/v1/servers.proto",
    ];
    let descriptors = protox::compile(files, ["schema"])?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    builder().compile_fds(descriptors)?;
    compile_sdk()
}

fn builder() -> tonic_prost_build::Builder {
    // The model's maps are ordered too, so they move across whole.
    tonic_prost_build::configure().build_server(false).build_transport(false).btree_map(".")
}

/// The SDK's JSON form is derived here, since a descriptor pool would cost memory in every game's Pod.
fn compile_sdk() -> Result<(), Box<dyn Error>> {
    let descriptors = protox::compile(["sdk/sdk.proto", "sdk/beta.proto", "sdk/alpha.proto"], ["schema"])?;
    let derive =
        "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default, expecting = \"an object\")]";
    let mut builder = builder().build_client(false).message_attribute(".", derive);
    for message in DescriptorPool::from_file_descriptor_set(descriptors.clone())?.all_messages() {
        for field in message.fields() {
            builder = builder.field_attribute(format!(".{}", field.full_name()), serde_attribute(&field));
        }
    }
    Ok(builder.compile_fds(descriptors)?)
}

fn serde_attribute(field: &FieldDescriptor) -> String {
    let form = match field.kind() {
        Kind::Int64 => r#"with = "crate::json::int64""#,
        Kind::Message(message) if message.name() == "Int64Value" => {
            r#"deserialize_with = "crate::json::int64::deserialize""#
        }
        Kind::Message(message) if message.name() == "FieldMask" => "skip",
        _ if field.parent_message().name() == "ResizableResources" => {
            r#"deserialize_with = "crate::json::string_or_number""#
        }
        _ => r#"deserialize_with = "muster_model::resources::null_as_default""#,
    };
    format!("#[serde(rename = {:?}, alias = {:?}, {form})]", field.name(), field.json_name())
}
