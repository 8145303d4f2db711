"""Writes a Llama model with seeded random weights. It babbles whole words in several scripts, and never stops."""

import sys

import gguf
import numpy as np

WORDS = ["▁the", "▁quota", "▁error", "▁héllo", "▁世界", "▁🙂", '▁"usage"', "▁[DONE]", "▁line\u2028break", "▁data:"]
WIDTH, HIDDEN, LAYERS, HEADS = 256, 1024, 4, 4


def write(path):
    kind = gguf.TokenType
    tokens = [("<unk>", kind.UNKNOWN), ("<s>", kind.CONTROL), ("</s>", kind.CONTROL)]
    tokens += [(f"<0x{byte:02X}>", kind.BYTE) for byte in range(256)] + [(word, kind.NORMAL) for word in WORDS]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([each for _, each in tokens])
    writer.add_token_scores([0.0] * len(tokens))
    for name, weights in tensors(len(tokens)):
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tensors(vocabulary):
    random = np.random.default_rng(1)
    yield "token_embd", random.normal(0, 1, (vocabulary, WIDTH))
    yield "output_norm", np.ones(WIDTH)
    # Only words score, and in opposite pairs, so some word always beats the bytes and the end of the text.
    half = random.normal(0, 1, (len(WORDS) // 2, WIDTH))
    yield "output", np.vstack([np.zeros((vocabulary - len(WORDS), WIDTH)), half, -half])
    shapes = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (WIDTH, WIDTH))
    shapes |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    for layer in range(LAYERS):
        yield f"blk.{layer}.attn_norm", np.ones(WIDTH)
        yield f"blk.{layer}.ffn_norm", np.ones(WIDTH)
        for name, shape in shapes.items():
            yield f"blk.{layer}.{name}", random.normal(0, 0.1, shape)


if __name__ == "__main__":
    write(sys.argv[1])
