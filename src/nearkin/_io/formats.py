"""The names of the formats that are read. It imports nothing, so ``--help`` can list them."""

FORMATS = (
    *("csv", "excel", "parquet", "arff", "json", "jsonl"),
    *("libsvm", "word2vec", "npy", "idx", "images"),
)
