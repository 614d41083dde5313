"""Helpers for the tests that read small manifests."""

from sobervoice.data.corpus.read import read_corpus

RECORDINGS = ("Müller a/1.wav", "Müller a/2.wav", "b/1.wav", "b/2.wav", "录音/1.wav")
CLEAN_MANIFEST = """path,speaker,bac_permille,split,start_s,end_s,sex,age
Müller a/1.wav,007,0.5,train,0.5,2.25,f,31
Müller a/2.wav,007,0.51,train,1200.5,1203,f,31
b/1.wav,NA,0,test,,,m,
b/2.wav,NA,1.2,test,,,m,
"""


def create_recordings(directory):
    for name in RECORDINGS:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()
    return directory


def read_manifest(directory, content, name="manifest.csv", **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(directory / name, **options)


def build_manifest(*rows, headings="label"):
    return f"path,speaker,{headings}\n" + "".join(f"b/1.wav,s,{row}\n" for row in rows)


def get_positives(corpus):
    return get_values(corpus, "positive")


def get_values(corpus, attribute):
    return [getattr(utterance, attribute) for utterance in corpus.utterances]
