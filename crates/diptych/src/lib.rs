//! Load and run BERT-family text models.
