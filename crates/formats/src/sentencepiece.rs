//! SentencePiece's model files, such as `spiece.model`: the parts of its `sentencepiece_model.proto` that decide how a
//! text is cut.

use std::collections::HashSet;
use std::path::Path;

use diptych_artifact::preprocessor::CharacterMap;
use prost::{Enumeration, Message};

use crate::{ReadError, read_limited};

/// The largest file that is read. A vocabulary of a million pieces takes about 20 MiB.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// The most pieces. A decoded piece takes far more memory than the least that it can take in a file.
pub const MAX_PIECES: usize = 1 << 21;
/// The longest piece. SentencePiece's trainer allows 512 characters, and tries of pieces recurse to this depth.
pub const MAX_PIECE_BYTES: usize = 2048;

/// A vocabulary, and the rules for applying it.
#[derive(Clone, PartialEq, Message)]
pub struct Model {
    /// The pieces in order of id.
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<Piece>,
    /// How the vocabulary was trained.
    #[prost(message, required, tag = "2")]
    pub trainer: TrainerSpec,
    /// What is done to a text before it is cut.
    #[prost(message, required, tag = "3")]
    pub normalizer: NormalizerSpec,
}

/// An entry of the vocabulary.
#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    /// Its text, in which `▁` stands for a space.
    #[prost(string, required, tag = "1")]
    pub text: String,
    /// Its log probability in a Unigram model.
    #[prost(float, required, tag = "2")]
    pub score: f32,
    /// Its [`PieceKind`], which the method of this name gives.
    #[prost(enumeration = "PieceKind", optional, tag = "3")]
    pub kind: Option<i32>,
}

/// How a piece is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum PieceKind {
    /// It was learned from text.
    Normal = 1,
    /// It stands for text that no other piece covers.
    Unknown = 2,
    /// It is a marker such as `<s>`, which SentencePiece never finds in a text.
    Control = 3,
    /// It is always matched whole.
    UserDefined = 4,
    /// It only holds an id.
    Unused = 5,
    /// It spells one byte of an unknown character, as in `<0xE2>`.
    Byte = 6,
}

/// The trainer's options that still matter when a text is cut. Each method gives a field's value or its default.
#[derive(Clone, PartialEq, Message)]
pub struct TrainerSpec {
    /// The [`Algorithm`].
    #[prost(enumeration = "Algorithm", optional, tag = "3")]
    pub algorithm: Option<i32>,
    /// Whether `▁` ends a word instead of starting it.
    #[prost(bool, optional, tag = "24")]
    pub treat_whitespace_as_suffix: Option<bool>,
    /// Whether an unknown character is spelled in pieces of the kind [`PieceKind::Byte`].
    #[prost(bool, optional, tag = "35")]
    pub byte_fallback: Option<bool>,
}

/// A way to cut a text into pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Algorithm {
    /// The most probable sequence of pieces (Kudo 2018).
    Unigram = 1,
    /// Byte-pair encoding.
    Bpe = 2,
    /// Whole words.
    Word = 3,
    /// Single characters.
    Char = 4,
}

/// The normalization. Each method gives a field's value or its default.
#[derive(Clone, PartialEq, Message)]
pub struct NormalizerSpec {
    /// The name of the rules in the character map, such as `nmt_nfkc`.
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    /// The bytes of a [`CharacterMap`], which are empty if there is none.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub character_map: Option<Vec<u8>>,
    /// Whether a space is put before the text.
    #[prost(bool, optional, tag = "3", default = "true")]
    pub add_dummy_prefix: Option<bool>,
    /// Whether spaces at the ends are dropped, and a run of spaces becomes one.
    #[prost(bool, optional, tag = "4", default = "true")]
    pub remove_extra_whitespaces: Option<bool>,
    /// Whether a space becomes `▁`.
    #[prost(bool, optional, tag = "5", default = "true")]
    pub escape_whitespaces: Option<bool>,
}

/// Which of a [`Model`]'s fields a file has, without their contents.
#[derive(Message)]
struct Fields {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<()>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<()>,
}

impl Model {
    /// Reads and checks the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::from_bytes(&read_limited(path, MAX_FILE_BYTES)?, path)
    }

    /// Decodes and checks a model that is stored in `file`, which errors name.
    pub fn from_bytes(bytes: &[u8], file: &Path) -> Result<Self, ReadError> {
        Self::checked(bytes).map_err(|problem| ReadError::damaged(file, problem))
    }

    /// The bytes of a file that SentencePiece loads.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// The id of the piece that stands for unknown text. A model that was read has exactly one.
    pub fn unknown_id(&self) -> Option<usize> {
        self.pieces.iter().position(|piece| piece.kind() == PieceKind::Unknown)
    }

    fn checked(bytes: &[u8]) -> Result<Self, String> {
        if bytes.is_empty() {
            return Err("it is empty".into());
        }
        let undecoded = |cause| format!("it is not a whole SentencePiece model ({cause})");
        let Fields { pieces, normalizer } = Fields::decode(bytes).map_err(undecoded)?;
        // The normalizer comes last, and a file that was cut between two fields still decodes.
        if normalizer.is_none() {
            return Err("it is not a whole SentencePiece model (it has no normalizer)".into());
        } else if pieces.len() > MAX_PIECES {
            return Err(format!("it has {} pieces, over the limit of {MAX_PIECES}", pieces.len()));
        }
        let model = Self::decode(bytes).map_err(undecoded)?;
        if let Some(number) = model.trainer.algorithm.filter(|&n| !Algorithm::is_valid(n)) {
            return Err(format!("SentencePiece has no algorithm with the number {number}"));
        }
        model.check_pieces()?;
        match model.normalizer.character_map() {
            [] => Ok(model),
            map => CharacterMap::new(map).map(|_| model),
        }
    }

    fn check_pieces(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        for (id, Piece { text, score, kind }) in self.pieces.iter().enumerate() {
            let fault = if text.is_empty() {
                "is empty".into()
            } else if text.len() > MAX_PIECE_BYTES {
                format!("has {} bytes, over the limit of {MAX_PIECE_BYTES}", text.len())
            } else if !score.is_finite() {
                format!("has the score {score}")
            } else if let Some(kind) = kind.filter(|&kind| !PieceKind::is_valid(kind)) {
                format!("has the unknown type {kind}")
            } else if !seen.insert(text) {
                format!("repeats {text:?}")
            } else {
                continue;
            };
            return Err(format!("piece {id} {fault}"));
        }
        match self.pieces.iter().filter(|piece| piece.kind() == PieceKind::Unknown).count() {
            1 => Ok(()),
            count => Err(format!("it has {count} pieces for unknown text, not one")),
        }
    }
}

impl Piece {
    /// A piece of this `kind`.
    pub fn new(text: impl Into<String>, score: f32, kind: PieceKind) -> Self {
        Self { text: text.into(), score, kind: Some(kind.into()) }
    }
}
