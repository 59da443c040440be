//! Generates the messages and the service from the committed descriptor set, without protoc.

use prost::Message;
use prost_types::FileDescriptorSet;

const DESCRIPTORS: &str = "spark_connect.binpb";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={DESCRIPTORS}");
    let descriptors = FileDescriptorSet::decode(std::fs::read(DESCRIPTORS)?.as_slice())?;
    tonic_prost_build::configure()
        .build_client(false)
        // Rows travel in these fields, so they are shared and not copied.
        .bytes(".")
        .compile_fds(descriptors)?;
    Ok(())
}
