//! The examples at the end of each `--help`.

use clap::Command;

/// A command shows those that begin with its name.
const EXAMPLES: &[&str] = &[
    r#"answer --question "Where are tickets sold?" --context "Tickets are sold on board.""#,
    r#"answer --index notes.index --question "Where are tickets sold?""#,
    "index notes --out notes.index",
    "index notes faq.csv --embedder sentence-transformers/all-MiniLM-L6-v2 --out notes.index",
    "index --out notes.index",
    r#"search --index notes.index --query "ferry tickets""#,
    "search --index notes.index --input queries.txt --top-k 3 --reranker",
    "predict --input dev-v1.1.json --out results",
    "predict --model dslim/bert-base-NER --input news.txt --out entities",
    r#"predict --model dslim/bert-base-NER "Ada lives in Oslo.""#,
    r#"predict --pairs "Where are tickets sold?" "Tickets are sold on board.""#,
    "predict --index notes.index --input questions.jsonl --out results",
    r#"rank --query "When does the ferry leave?" "Soup is served." "It leaves at dawn.""#,
    "evaluate --input dev-v1.1.json --predictions results/predictions.json",
    "evaluate --input dev.tsv --model reviews/model --out results",
    "train qa --model google-bert/bert-base-uncased --train train-v1.1.json --dev dev-v1.1.json --out run",
    "train classify --model google-bert/bert-base-uncased --train train.tsv --out reviews",
    "train embed --model sentence-transformers/all-MiniLM-L6-v2 --train pairs.csv --dev-share 0.1 --out embedder",
    "train --config run/job.toml --resume",
    "corpus build --input crawled.jsonl faq.csv --preset english --out corpus.json",
    r#"encode --model sentence-transformers/all-MiniLM-L6-v2 "The ferry left at dawn.""#,
    "encode --model sentence-transformers/all-MiniLM-L6-v2 --input sentences.txt --out vectors.npy",
    "encode --model sentence-transformers/all-MiniLM-L6-v2 --input corpus.jsonl --shard 0/4 --out part-0.npz --resume",
    "serve --model sentence-transformers/all-MiniLM-L6-v2",
    "serve --model reader=run/model --model ner=dslim/bert-base-NER --precision int8 --port 8080",
    r#"tokenize --model google-bert/bert-base-uncased "The ferry left at dawn.""#,
    r#"preprocess --model google-bert/bert-base-uncased --pairs "Who won?" "Ada did""#,
    "preprocess --model google-bert/bert-base-uncased --task classify --input train.tsv --out train.tfrecord.gz --shards 8",
    "import deepset/roberta-base-squad2 --out reader",
    "import bert_encoder.tar.gz --preprocessor bert_preprocess.tar.gz --out model",
    "import uncased_L-12_H-768_A-12.zip --casing uncased --out model",
    "export run/model --format saved-model --out serving",
    "export run/model --format hf --out checkpoint",
    "inspect run/model",
    "pack run/model --out model.tar.gz",
    "runtime install tensorflow",
    "runtime status",
    "cache list",
    "cache remove deepset/roberta-base-squad2",
    "completions bash",
];

/// Gives `program` its first example, and each of its commands their own.
pub fn attach(program: Command) -> Command {
    attach_below(program.after_help(section(&EXAMPLES[..1])), "")
}

fn attach_below(parent: Command, parent_path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{parent_path}{} ", command.get_name());
        let is_own = |example: &&str| format!("{example} ").starts_with(&path);
        let own = Vec::from_iter(EXAMPLES.iter().copied().filter(is_own));
        attach_below(command.after_help(section(&own)), &path)
    })
}

fn section(examples: &[&str]) -> String {
    let lines = examples.iter().map(|example| format!("\n  diptych {example}"));
    format!("Example:{}", String::from_iter(lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_examples(command: &Command) {
        let help = command.get_after_help().unwrap().to_string();
        assert!(help.contains("\n  diptych "), "{} has no example", command.get_name());
        command.get_subcommands().filter(|below| !below.is_hide_set()).for_each(assert_examples);
    }

    #[test]
    fn every_command_has_an_example() {
        assert_examples(&crate::program());
    }

    #[test]
    fn every_example_parses() {
        for example in EXAMPLES {
            let words = shlex::split(&format!("diptych {example}")).unwrap();
            if let Err(error) = crate::program().try_get_matches_from(words) {
                panic!("{example}: {error}");
            }
        }
    }
}
