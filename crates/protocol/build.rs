//! Generates the messages and the service from the committed descriptor set, without protoc, and
//! the outline by which a message is measured before it is decoded.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use prost::Message;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FileDescriptorSet};

const DESCRIPTORS: &str = "spark_connect.binpb";

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed={DESCRIPTORS}");
    let mut descriptors = FileDescriptorSet::decode(std::fs::read(DESCRIPTORS)?.as_slice())?;
    let files = descriptors.file.iter_mut();
    (files.flat_map(|file| &mut file.message_type)).for_each(leave_plans_encoded);
    let folder = std::env::var("OUT_DIR")?;
    std::fs::write(
        Path::new(&folder).join("outline.rs"),
        outline(&descriptors)?,
    )?;
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    tonic_prost_build::configure()
        .build_client(false)
        .codec_path("crate::codec::Codec")
        // Rows travel in these fields, so they are shared and not copied.
        .bytes(".")
        .compile_fds_with_config(descriptors, config)?;
    Ok(())
}

/// Decoded, a plan is many times larger, so a large one must wait for room first. On the wire, bytes
/// and a message are the same.
fn leave_plans_encoded(message: &mut DescriptorProto) {
    for field in &mut message.field {
        if field.type_name() == ".spark.connect.Plan" {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
    message.nested_type.iter_mut().for_each(leave_plans_encoded);
}

/// An array of `Kind`s, in the order of their names.
fn outline(descriptors: &FileDescriptorSet) -> Outcome<String> {
    let mut pending: Vec<(String, &DescriptorProto)> = Vec::new();
    for file in &descriptors.file {
        let messages = file.message_type.iter();
        pending.extend(messages.map(|message| (file.package().to_owned(), message)));
    }
    let mut messages = BTreeMap::new();
    while let Some((parent, message)) = pending.pop() {
        let name = format!("{parent}.{}", message.name());
        pending.extend(message.nested_type.iter().map(|it| (name.clone(), it)));
        messages.insert(name, message);
    }

    let mut code = String::from("[\n");
    for (name, message) in &messages {
        write!(code, "Kind {{ name: {name:?}, fields: &[")?;
        for field in &message.field {
            let held = field.type_name().trim_start_matches('.');
            let kind = messages.keys().position(|name| name == held);
            let is_list = field.label() == Label::Repeated
                && matches!(field.r#type(), Type::Message | Type::String | Type::Bytes);
            if kind.is_some() || is_list {
                let number = field.number();
                write!(
                    code,
                    "Field {{ number: {number}, kind: {kind:?}, is_list: {is_list} }},"
                )?;
            }
        }
        code += "] },\n";
    }
    Ok(code + "]")
}
