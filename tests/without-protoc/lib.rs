//! The part of `tonic-build` that the `agones` crate's build script calls, with protox in the place of protoc.

use std::error::Error;
use std::path::PathBuf;

pub struct Builder(generator::Builder);

pub fn configure() -> Builder {
    Builder(generator::configure())
}

impl Builder {
    pub fn build_server(self, enable: bool) -> Self {
        Self(self.0.build_server(enable))
    }

    pub fn compile_protos(self, protos: &[&str], includes: &[&str]) -> Result<(), Box<dyn Error>> {
        let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin");
        let mut compiler = protox::Compiler::new(includes)?;
        compiler.include_imports(true).include_source_info(true).open_files(protos)?;
        std::fs::write(&descriptors, compiler.encode_file_descriptor_set())?;
        Ok(self.0.file_descriptor_set_path(descriptors).skip_protoc_run().compile(protos, includes)?)
    }
}
