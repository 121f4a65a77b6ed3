"""The checks of `export --format saved-model`."""

import importlib
import itertools
import json
import sys
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_hub as hub
import tf_keras as keras
from cli import INPUTS, Arrays, Model, Workspace
from texts import HUB_PAIRS, LENGTH, PAIRS, TEXTS, columns, difficult_texts, sentence_piece_cases

from compare import Head, check_head, expect_close, expect_ids, expect_rows, run_checks


def serve(folder: Path, signature: str, inputs: dict[str, Any]) -> Arrays:
    """Runs a signature as TensorFlow Serving does: in a session, with none of the Python objects."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        found = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[signature]
        assert found.inputs.keys() == inputs.keys()
        feeds = {found.inputs[name].name: value for name, value in inputs.items()}
        outputs: Arrays = session.run({name: info.name for name, info in found.outputs.items()}, feeds)
        return outputs


def expect_failure(call: Callable[[], object], phrase: str) -> None:
    try:
        call()
    except tf.errors.InvalidArgumentError as error:
        assert phrase in error.message, error.message
    else:
        raise AssertionError(f"no error says {phrase!r}")


def call_head(kind: str, function: Head, rows: Arrays) -> Mapping[str, Any]:
    if kind != "masked_lm":
        return function(rows)
    positions = np.indices(rows["input_mask"].shape, np.int32)[1]
    return {"logits": function(rows | {"masked_lm_positions": positions})["mlm_logits"]}


def encoders_and_heads(workspace: Workspace) -> None:
    assert "tensorflow_text" not in sys.modules, "an encoder must load without TF Text"
    for model in [workspace.model("tuned"), workspace.model("projected"), *workspace.models("families")]:
        encoder = hub.load(str(model.export("saved-model") / "encoder"))
        # The last rows are longer than any fixture's window, and reach beyond its last bucket of relative positions.
        longest = min(150, model.manifest("preprocessor")["config"]["max_seq_length"])
        for records, length in [(TEXTS[:1], 5), (TEXTS, 37), (PAIRS, longest)]:
            found, expected = encoder(model.preprocess(records, length)), model.encode(records, length)
            found["encoder_outputs"] = np.stack(found["encoder_outputs"], 1)
            assert found.keys() == expected.keys()
            for name, values in expected.items():
                expect_close(f"{model}: {name}", found[name], values)
        for name, kind in model.heads().items():
            check_head(model, name, partial(call_head, kind, encoder.heads[name]))
        assert encoder.mlm is encoder.heads["mlm"]
        if str(model) in ["deberta-v2", "modernbert", "mpnet"]:
            check_gradients(model, encoder)


def check_gradients(model: Model, encoder: Any) -> None:  # noqa: ANN401
    """Between them, these three have every option of attention. Training must reach the weights behind each."""
    with tf.GradientTape() as tape:
        outputs = encoder(model.preprocess(PAIRS, LENGTH), training=True)
        loss = sum(tf.reduce_sum(tf.sin(outputs[name])) for name in outputs.keys() - {"encoder_outputs"})
    for weight, gradient in zip(encoder.variables, tape.gradient(loss, list(encoder.variables)), strict=True):
        values = tf.convert_to_tensor(gradient)
        assert np.isfinite(values).all() and (np.any(values) or "key/bias" in weight.name), f"{model}: {weight.name}"


def variants(workspace: Workspace) -> None:
    """The families' rarer settings, such as ALBERT's groups and DeBERTa's own projections of positions."""
    for model in workspace.models("variants"):
        length = min(LENGTH, model.manifest("preprocessor")["config"]["max_seq_length"])
        found = hub.load(str(model.export("saved-model", "--no-head") / "encoder"))(model.preprocess(PAIRS, length))
        expect_close(str(model), found["sequence_output"], model.encode(PAIRS, length)["sequence_output"])


def reusable_model(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    encoder, rows = hub.load(str(model.export("saved-model") / "encoder")), model.preprocess(PAIRS, LENGTH)
    config = model.manifest("encoder")["config"]
    assert len(encoder.variables) == len(encoder.trainable_variables) == 16 * config["num_layers"] + 7
    assert encoder.variables[5].name == "transformer/layer_0/self_attention/query/kernel:0"
    assert list(encoder.regularization_losses) == []
    assert bool(encoder.do_lower_case) == model.manifest("preprocessor")["config"]["lower_case"]
    assert "[CLS]" in Path(encoder.vocab_file.asset_path.numpy().decode()).read_text(encoding="utf-8").split("\n")

    plain, first, second = (encoder(rows, training=training)["default"] for training in [False, True, True])
    expect_close("training=False", plain, encoder(rows)["default"])
    assert not np.allclose(plain, first) and not np.allclose(first, second), "dropout is off, or always the same"
    expect_close("XLA", tf.function(encoder, jit_compile=True)(rows)["default"], plain)
    assert encoder({name: ids[:0] for name, ids in rows.items()})["default"].shape == (0, config["hidden_size"])
    too_long = dict.fromkeys(INPUTS, tf.ones([1, config["position_table_size"] + 1], tf.int32))
    expect_failure(partial(encoder, too_long), "rows of at most")


def signatures(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    folder = model.export("saved-model") / "encoder"
    for name, kind in model.heads().items():
        check_head(model, name, partial(call_head, kind, partial(serve, folder, name)))

    folder = model.export("saved-model", "--head", "match") / "encoder"
    rows, expected = model.preprocess(PAIRS, LENGTH), model.encode(PAIRS, LENGTH)
    expected["logits"] = np.array([line["logits"] for line in model.predict("match", PAIRS)])
    del expected["encoder_outputs"]
    loaded = hub.load(str(folder))
    for found in [serve(folder, "serving_default", rows), loaded.signatures["serving_default"](**rows)]:
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            expect_close(name, found[name], values)


def keras_classifier(folder: Path) -> keras.Model:
    inputs = {name: keras.Input([None], dtype=tf.int32, name=name) for name in INPUTS}
    pooled = hub.KerasLayer(str(folder), trainable=True, name="encoder")(inputs)["pooled_output"]
    return keras.Model(inputs, keras.layers.Dense(2, kernel_initializer=keras.initializers.GlorotUniform(0))(pooled))


def gradients(classifier: keras.layers.Layer, rows: Arrays | tf.Tensor, training: bool) -> list[Any]:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(classifier(rows, training=training) ** 2)
    return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, classifier.trainable_weights)]


def fine_tuning(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    folder, rows = model.export("saved-model") / "encoder", model.preprocess(PAIRS, LENGTH)
    by_strategy = []
    for strategy in [tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])]:
        with strategy.scope():
            classifier = keras_classifier(folder)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            classifier.compile(keras.optimizers.legacy.Adam(1e-3), loss)
        weights = classifier.trainable_weights
        assert len(weights) == 16 * model.manifest("encoder")["config"]["num_layers"] + 9
        for training in [True, False]:
            step = tf.function(partial(strategy.run, partial(gradients, classifier, rows, training)))
            found = strategy.experimental_local_results(step())[-1]
            for weight, gradient in zip(weights, found, strict=True):
                # A softmax ignores what is added to all of its scores, as the keys' bias is.
                assert np.isfinite(gradient).all() and (np.any(gradient) or "key/bias" in weight.name), weight.name
        by_strategy.append(found)

        data, before = tf.data.Dataset.from_tensors((rows, [0, 1, 1, 0])), classifier.get_weights()
        first_loss = classifier.evaluate(data, verbose=0)
        classifier.fit(data.repeat(20), verbose=0)
        assert classifier.evaluate(data, verbose=0) < first_loss
        for weight, start in zip(weights, before, strict=True):
            assert np.any(weight.numpy() != start) or "key/bias" in weight.name, weight.name

        encoder, saved = classifier.get_layer("encoder").resolved_object, workspace.scratch()
        tf.saved_model.save(encoder, str(saved))
        expected = workspace.imported(saved).encode(PAIRS, LENGTH)["sequence_output"]
        expect_close("saved by Python and imported", encoder(rows)["sequence_output"], expected)
    for plain, mirrored in zip(*by_strategy, strict=True):
        expect_close("a gradient under MirroredStrategy", mirrored, plain)


def load_tf_text(_: Workspace) -> None:
    importlib.import_module("tensorflow_text")


def dialects(workspace: Workspace) -> None:
    texts = difficult_texts()
    for model in workspace.models("dialects"):
        preprocessor = hub.load(str(model.export("saved-model") / "preprocessor"))
        expected = model.lines("tokenize", [(text,) for text in texts])
        for text, words, line in zip(texts, preprocessor.tokenize(texts).to_list(), expected, strict=True):
            assert [id for word in words for id in word] == line["ids"], f"{model}: {text!a}"
            if "hugging_face" in str(model) and any(unicodedata.category(letter)[0] == "M" for letter in text):
                continue  # The export warns that such a mark may start a word.
            pieces = itertools.groupby(zip(line["word_ids"], line["ids"], strict=True), key=lambda piece: piece[0])
            assert words == [[id for _, id in word] for _, word in pieces], f"{model}: {text!a}"
        length = model.manifest("preprocessor")["config"]["default_seq_length"]
        expect_rows(str(model), preprocessor(texts), model.preprocess([(text,) for text in texts], length))


def tf_hub_albert(workspace: Workspace) -> None:
    """The export computes what was recorded from the pair that it was imported from."""
    folder = workspace.model("albert").export("saved-model")
    preprocessor, encoder = (hub.load(str(folder / part)) for part in ["preprocessor", "encoder"])
    for case in json.loads((HUB_PAIRS / "albert/expected.json").read_bytes())["cases"]:
        segments = [preprocessor.tokenize([text]) for text in case["texts"]]
        rows = preprocessor.bert_pack_inputs(segments, seq_length=case["seq_length"])
        expect_rows("ALBERT", rows, {name: np.array([case[name]], np.int32) for name in INPUTS})
        outputs = encoder.mlm(rows | {"masked_lm_positions": tf.constant([[1]])})
        expect_close("pooled_output", outputs["pooled_output"][0], case["pooled_output"])
        expect_close("mlm_logits", outputs["mlm_logits"][0, 0], case["mlm_logits_at_1"])
        assert len(outputs["encoder_outputs"]) == 3
    assert len(encoder.variables) == 16 + 9
    assert encoder.variables[7].name == "transformer/self_attention/query/kernel:0"

    texts, ids = sentence_piece_cases()
    unusual = hub.load(str(workspace.model("unusual-albert").export("saved-model") / "preprocessor"))
    expect_ids("ALBERT", texts, preprocessor.tokenize(texts).to_list(), ids["preprocessor"])
    expect_ids("the unusual ALBERT", texts, unusual.tokenize(texts).to_list(), ids["unusual-preprocessor"])
    pieces = Path(encoder.sp_model_file.asset_path.numpy().decode()).read_bytes()
    own = sys.modules["tensorflow_text"].SentencepieceTokenizer(pieces).tokenize(["the ferry."])
    assert own.to_list() == preprocessor.tokenize(["the ferry."]).to_list()


def unigram_tokenizers(workspace: Workspace) -> None:
    texts, _ = sentence_piece_cases()
    families = [model for model in workspace.models("families") if model.tokenizer_kind() == "Unigram"]
    for model in [*families, *workspace.models("sentence_pieces")]:
        folder = model.export("saved-model", "--seq-length", LENGTH) / "preprocessor"
        preprocessor = hub.load(str(folder))
        expected = [line["ids"] for line in model.lines("tokenize", [(text,) for text in texts])]
        expect_ids(str(model), texts, preprocessor.tokenize(texts).to_list(), expected)
        rows = preprocessor.bert_pack_inputs([preprocessor.tokenize(column) for column in columns(PAIRS)])
        expect_rows(str(model), rows, model.preprocess(PAIRS, LENGTH))

    # The last one has the most steps.
    assert preprocessor(tf.zeros([0], tf.string))["input_mask"].shape == (0, LENGTH)
    tf.saved_model.save(preprocessor, str(saved := workspace.scratch()))
    expect_rows("saved by Python", hub.load(str(saved))(columns(TEXTS)[0]), model.preprocess(TEXTS, LENGTH))
    found = serve(model.export("saved-model", "--end-to-end"), "serving_default", {"sentences": columns(TEXTS)[0]})
    expect_close("strings to embeddings", found["default"], model.encode(TEXTS, 128)["default"])


def packing(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    folder = model.export("saved-model", "--seq-length", 20) / "preprocessor"
    preprocessor = hub.load(str(folder))
    for records in [TEXTS, PAIRS]:
        words = [preprocessor.tokenize(column) for column in columns(records)]
        for segments in [words, [segment.merge_dims(1, 2) for segment in words]]:
            expect_rows("the default length", preprocessor.bert_pack_inputs(segments), model.preprocess(records, 20))
            for length in [3, 8, 9, 40]:
                found = preprocessor.bert_pack_inputs(segments, seq_length=length)
                expect_rows(f"the length {length}", found, model.preprocess(records, length))
    expect_failure(partial(preprocessor.bert_pack_inputs, words, seq_length=2), "seq_length must be from 3")
    expect_failure(partial(preprocessor.bert_pack_inputs, [words[0], words[1][:1]]), "unequal numbers of rows")
    assert preprocessor(tf.zeros([0], tf.string))["input_mask"].shape == (0, 20)

    as_trained = hub.load(str(model.export("saved-model") / "preprocessor"))
    expect_rows("the classifier's length", as_trained(columns(TEXTS)[0]), model.preprocess(TEXTS, LENGTH))

    pairs = dict(zip(["sentences", "sentences_b"], columns(PAIRS), strict=True))
    expect_rows("the signature for pairs", serve(folder, "pairs", pairs), model.preprocess(PAIRS, 20))
    found = serve(folder, "serving_default", {"sentences": columns(TEXTS)[0]})
    expect_rows("the default signature", found, model.preprocess(TEXTS, 20))
    ids, config = preprocessor.tokenize.get_special_tokens_dict(), model.manifest("preprocessor")["config"]
    assert ids.pop("vocab_size") == config["vocab_size"] and len(ids) == 4
    assert all(id == config["special_ids"][name.removesuffix("_id")] for name, id in ids.items())


def checkpoint_settings(workspace: Workspace) -> None:
    model = workspace.model("embedder")
    folder = model.export("saved-model")
    preprocessor, encoder = (hub.load(str(folder / part)) for part in ["preprocessor", "encoder"])
    records = [*PAIRS, *((b, a) for a, b in PAIRS), *((a, a) for a, _ in PAIRS)]
    segments = [preprocessor.tokenize(column) for column in columns(records)]
    for length in [3, 8, 9, 40]:
        rows = preprocessor.bert_pack_inputs(segments, seq_length=length)
        expect_rows(f"longest_first from the left at {length}", rows, model.preprocess(records, length))
    expect_close("a dense layer and truncate_dim", encoder(rows)["default"], model.encode(records, length)["default"])


def input_pipelines(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    folder = model.export("saved-model", "--seq-length", 20)
    preprocessor = hub.load(str(folder / "preprocessor"))
    (found,) = tf.data.Dataset.from_tensors(columns(TEXTS)[0]).map(preprocessor).as_numpy_iterator()
    expect_rows("Dataset.map", found, model.preprocess(TEXTS, 20))

    def pack(*texts: tf.Tensor) -> object:
        return preprocessor.bert_pack_inputs([preprocessor.tokenize(text) for text in texts], seq_length=LENGTH)

    (found,) = tf.data.Dataset.from_tensors(tuple(map(tf.constant, columns(PAIRS)))).map(pack).as_numpy_iterator()
    expect_rows("Dataset.map on pairs", found, model.preprocess(PAIRS, LENGTH))

    texts = [keras.Input([], dtype=tf.string) for _ in range(2)]
    segments = [hub.KerasLayer(preprocessor.tokenize)(text) for text in texts]
    rows = hub.KerasLayer(preprocessor.bert_pack_inputs, arguments={"seq_length": LENGTH})(segments)
    encoder = hub.KerasLayer(str(folder / "encoder"), output_key="default")
    whole = keras.Model(texts, [encoder(rows), encoder(hub.KerasLayer(preprocessor)(texts[0]))])
    whole.save(saved := workspace.scratch())
    for network in [whole, keras.models.load_model(saved)]:
        of_pairs, of_texts = network.predict([tf.constant(column) for column in columns(PAIRS)], verbose=0)
        expect_close("Keras layers on pairs", of_pairs, model.encode(PAIRS, LENGTH)["default"])
        expect_close("Keras layers on texts", of_texts, model.encode([pair[:1] for pair in PAIRS], 20)["default"])


def end_to_end(workspace: Workspace) -> None:
    model = workspace.model("tuned")
    folder, texts = model.export("saved-model", "--end-to-end"), tf.constant(columns(TEXTS)[0])
    expected = model.encode(TEXTS, model.manifest("preprocessor")["config"]["default_seq_length"])["default"]
    layer = hub.KerasLayer(str(folder), trainable=True)
    expect_close("strings to embeddings", layer(texts, training=False), expected)
    expect_close("its signature", serve(folder, "serving_default", {"sentences": texts.numpy()})["default"], expected)
    assert all(np.isfinite(gradient).all() for gradient in gradients(layer, texts, training=True))

    pairs = dict(zip(["sentences", "sentences_b"], columns(PAIRS), strict=True))
    logits = [line["logits"] for line in model.predict("match", PAIRS)]
    expect_close("pairs to logits", serve(folder, "match", pairs)["logits"], logits)
    tags = layer.resolved_object.heads["tag"](texts)
    rows = {name: tags[name] for name in INPUTS}
    expect_rows("the rows beside the tags", rows, model.preprocess(TEXTS, tags["logits"].shape[1]))
    separate = serve(model.export("saved-model") / "encoder", "tag", {name: ids.numpy() for name, ids in rows.items()})
    expect_close("strings to tags", tags["logits"], separate["logits"])


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    without_tf_text = [encoders_and_heads, variants, reusable_model, signatures, fine_tuning]
    tokenizers = [dialects, tf_hub_albert, unigram_tokenizers]
    run_checks(*without_tf_text, load_tf_text, *tokenizers, packing, checkpoint_settings, input_pipelines, end_to_end)
