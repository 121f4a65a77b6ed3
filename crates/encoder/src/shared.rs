//! Loading an encoder once, for its embeddings and for all of its heads.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use diptych_artifact::{Part, layout};
use diptych_hub::fetch_parts;
use diptych_preprocessor::{Preprocessor, without_quoting};

use crate::assembly::Assembly;
use crate::opening::{LoadedHead, with_preprocessor_and_encoder};
use crate::{Encoder, EncoderOptions, Error, Head, OpenedModel};

type AnyHead = Arc<dyn Any + Send + Sync>;

/// How to declare one kind of head.
#[derive(Clone, Copy, Debug)]
pub struct HeadLoader {
    kind: &'static str,
    add: fn(&mut Assembly, &Part, &str) -> Result<AnyHead, Error>,
}

impl HeadLoader {
    /// The loader of heads whose kind is that of `H`.
    pub fn of<H: Head>() -> Self {
        Self {
            kind: H::KIND,
            add: |assembly, part, scope| Ok(Arc::new(assembly.add_head::<H>(part, scope)?)),
        }
    }
}

/// A model's parts, with the weights of the encoder and of the heads on one engine.
#[derive(Debug)]
pub struct SharedParts {
    /// The preprocessor. Its warnings quote no text, since a server must not log what its users send.
    pub preprocessor: Preprocessor,
    /// The encoder, unless the handle names a preprocessor alone.
    pub encoder: Option<Encoder>,
    /// The heads, sorted by name. [`OpenedModel::load`] reads no more weights for any of them.
    pub heads: Vec<(String, OpenedModel)>,
}

impl SharedParts {
    /// Loads a model with every head whose kind is `known`, and warns of each of the others.
    pub fn load(
        handle: &Path,
        known: &[HeadLoader],
        options: &EncoderOptions,
    ) -> Result<Self, Error> {
        options.check()?;
        fetch_parts(&options.hub(), handle, |folder| {
            if !folder.has_encoder() && folder.head_names().is_empty() {
                let preprocessor =
                    without_quoting(options.preprocessor_of(folder.preprocessor()?)?);
                return Ok(Self { preprocessor, encoder: None, heads: Vec::new() });
            }
            let mut heads = Vec::new();
            for name in folder.head_names() {
                let part = folder.head(&name)?;
                match known.iter().find(|loader| loader.kind == part.kind()) {
                    Some(&loader) => heads.push((name, part, loader)),
                    None => log::warn!(
                        "the head {name:?} is left out, since this program does not know its kind, {:?}",
                        part.kind()
                    ),
                }
            }
            with_preprocessor_and_encoder(folder, options, |preprocessor, encoder| {
                Self::load_weights(without_quoting(preprocessor), encoder, heads, options)
            })?
        })
    }

    fn load_weights(
        preprocessor: Preprocessor,
        encoder: &Part,
        heads: Vec<(String, Part, HeadLoader)>,
        options: &EncoderOptions,
    ) -> Result<Self, Error> {
        let backbone = options.backbone_of(encoder, &preprocessor)?;
        let resolved = options.resolve_precision(&[backbone.family()])?;
        let mut assembly = Assembly::new(encoder, backbone);
        let declare = |(name, part, loader): (String, Part, HeadLoader)| {
            let head = (loader.add)(&mut assembly, &part, &format!("{}/{name}/", layout::HEADS))?;
            Ok((name, part, head))
        };
        let declared = heads.into_iter().map(declare).collect::<Result<Vec<_>, Error>>()?;
        let model = assembly.load(options, resolved)?;

        let heads = Vec::from_iter(declared.into_iter().map(|(name, part, head)| {
            let (preprocessor, encoder) = (preprocessor.clone(), encoder.clone());
            let loaded = Some(Box::new(LoadedHead { model: model.clone(), head }));
            (name, OpenedModel { preprocessor, encoder, head: part, loaded })
        }));
        Ok(Self { preprocessor, encoder: Some(Encoder::of(model, encoder, options)?), heads })
    }
}
