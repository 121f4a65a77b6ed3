use diptych_artifact::{DefaultOutput, Pooling};
use diptych_hub::Hub;

use crate::support::Fetch;

/// Each model's family, layers and width, and whether it has a span head.
const MODELS: [(&str, &str, usize, usize, bool); 12] = [
    ("distilbert/distilbert-base-cased-distilled-squad", "distilbert", 6, 768, true),
    ("deepset/roberta-base-squad2", "roberta", 12, 768, true),
    ("google/bert_uncased_L-2_H-128_A-2", "bert", 2, 128, false),
    ("google-bert/bert-base-uncased", "bert", 12, 768, false),
    ("google-bert/bert-base-cased", "bert", 12, 768, false),
    ("google-bert/bert-base-chinese", "bert", 12, 768, false),
    ("google-bert/bert-base-multilingual-cased", "bert", 12, 768, false),
    ("FacebookAI/xlm-roberta-base", "xlm-roberta", 12, 768, false),
    ("sentence-transformers/all-MiniLM-L6-v2", "bert", 6, 384, false),
    ("cross-encoder/ms-marco-MiniLM-L6-v2", "bert", 6, 384, false),
    ("dslim/bert-base-NER", "bert", 12, 768, false),
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "distilbert", 6, 768, false),
];

#[test]
#[ignore = "needs 5 GB of pretrained models from huggingface.co"]
fn published_models_import_and_then_load_offline() {
    for (name, family, layers, width, has_span_head) in MODELS {
        Hub::new().resolve(name).unwrap_or_else(|error| panic!("{error}"));
        let model = Hub::new().offline(true).resolve(name).unwrap();
        let config = model.encoder().unwrap().encoder_config().unwrap();
        let found = (&*config.family, config.num_layers, config.hidden_size);
        assert_eq!(found, (family, layers, width), "{name}");
        assert_eq!(config.max_seq_length(), 512, "{name}");
        assert_eq!(model.head("qa").is_ok(), has_span_head, "{name}");
        let unit_mean = DefaultOutput::SequenceOutput { pooling: Pooling::Mean, normalize: true };
        assert_eq!(config.default_output == unit_mean, name.starts_with("sentence-"), "{name}");
    }
}
