"""Saves tiny text models that are not BERT, with what TensorFlow gives for them.

Needs requirements-tensorflow.txt.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
import tensorflow_hub as hub
import tensorflow_text
import tf_keras

OUT = Path(__file__).resolve().parent.parent / "fixtures/foreign-saved-models"

WORDS = ["the", "ferry", "left", "at", "dawn", "snow", "fell"]
TEXTS = ["the ferry left at dawn", "Snow fell", "", "\u718a\u732b snow"]
STRINGS = tf.TensorSpec([None], tf.string, name="sentences")
WIDTH = 4
LENGTH = 6


def word_table(folder: Path) -> tf.lookup.StaticHashTable:
    """A table that is filled from an asset. Unknown words get 0."""
    file = folder / "words.txt"
    file.write_text("\n".join(["<unknown>", *WORDS]) + "\n")
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(str(file), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    return tf.lookup.StaticHashTable(lines, default_value=0)


def bag_of_words(folder: Path) -> tf.Module:
    """Strings to embeddings, with no signature, and with traces that inference must pass over."""
    model = tf.Module()
    model.table = word_table(folder)
    # Both are called "Variable".
    model.vectors = tf.Variable(tf.random.normal([len(WORDS) + 1, WIDTH]))
    model.bias = tf.Variable(tf.random.normal([WIDTH]))
    scale = tf.constant([1.0, 2.0, 3.0, 4.0])

    def call(sentences: tf.Tensor, training: bool = False, squash: bool = True) -> tf.Tensor:
        ids = model.table.lookup(tf.strings.split(sentences))
        sums = tf.reduce_sum(tf.gather(model.vectors, ids), axis=1) * scale + model.bias
        sums = tf.nn.dropout(sums, 0.5) if training else sums
        return tf.tanh(sums / 8) if squash else sums

    model.__call__ = tf.function(call)
    for training, squash in [(True, True), (False, False), (False, True)]:
        model.__call__.get_concrete_function(STRINGS, training, squash)
    return model


def signature_only() -> tf.Module:
    """Strings to embeddings, through a signature alone."""
    model = tf.Module()
    model.vectors = tf.Variable(tf.random.normal([16, WIDTH]))

    def embed(sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        buckets = tf.strings.to_hash_bucket_fast(sentences, 16)
        return {"embedding": tf.gather(model.vectors, buckets)}

    model.embed = tf.function(embed, input_signature=[STRINGS])
    return model


def needs_tf_text() -> tf.Module:
    model = signature_only()

    def call(sentences: tf.Tensor) -> tf.Tensor:
        return model.embed(tensorflow_text.case_fold_utf8(sentences))["embedding"]

    model.__call__ = tf.function(call, input_signature=[STRINGS])
    return model


def preprocessor(folder: Path) -> tf.Module:
    """BERT's three inputs, from words between spaces."""
    model = tf.Module()
    model.table = word_table(folder)

    def call(sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        ids = tf.cast(model.table.lookup(tf.strings.split(sentences)), tf.int32)
        shape = [None, LENGTH]
        return {
            "input_word_ids": ids.to_tensor(shape=shape),
            "input_mask": tf.ones_like(ids).to_tensor(shape=shape),
            "input_type_ids": tf.zeros_like(ids).to_tensor(shape=shape),
        }

    model.__call__ = tf.function(call, input_signature=[STRINGS])
    return model


def keras_encoder() -> tf_keras.Model:
    """Its serving signature calls the outputs after their layers, in a misleading order."""
    layers = tf_keras.layers
    names = ["input_word_ids", "input_mask", "input_type_ids"]
    inputs = {name: layers.Input([None], dtype=tf.int32, name=name) for name in names}
    first = layers.Embedding(512, WIDTH, embeddings_initializer="lecun_normal", name="c")(
        inputs["input_word_ids"] + inputs["input_type_ids"]
    )
    last = layers.Dense(WIDTH, name="b")(layers.Dropout(0.5)(first))
    mean = layers.GlobalAveragePooling1D(name="a")(last * tf.cast(inputs["input_mask"], tf.float32)[:, :, None])
    outputs = {
        "default": layers.Dense(WIDTH, activation="tanh", name="z")(mean),
        "encoder_outputs": [first, last],
        "pooled_output": mean,
        "sequence_output": last,
    }
    return tf_keras.Model(inputs, outputs)


def main() -> None:
    tf_keras.utils.set_random_seed(7)
    for folder in OUT.glob("*/"):
        shutil.rmtree(folder)
    with tempfile.TemporaryDirectory() as scratch:
        plain = {
            "bag-of-words": bag_of_words(Path(scratch)),
            "needs-tf-text": needs_tf_text(),
            "preprocessor": preprocessor(Path(scratch)),
        }
        for name, model in plain.items():
            # Given none, TensorFlow would make a signature of a model's only function.
            tf.saved_model.save(model, OUT / name, signatures={})
    served = signature_only()
    tf.saved_model.save(served, OUT / "signature-only", signatures=served.embed)
    keras_encoder().save(OUT / "keras-encoder", include_optimizer=False)

    loaded = {folder.name: hub.load(str(folder)) for folder in OUT.glob("*/")}
    texts = tf.constant(TEXTS)
    inputs = loaded["preprocessor"](texts)
    signature = loaded["signature-only"].signatures["serving_default"]
    results = {
        "bag-of-words": loaded["bag-of-words"](texts),
        "needs-tf-text": loaded["needs-tf-text"](texts),
        "signature-only": signature(texts)["embedding"],
        "preprocessor": inputs,
        "keras-encoder": loaded["keras-encoder"](inputs),
    }
    expected = tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), results)
    (OUT / "expected.json").write_text(json.dumps({"texts": TEXTS, **expected}) + "\n")


if __name__ == "__main__":
    main()
