"""Typical wrong solutions. Each is a lab's solution with one edit, and says what the check must answer."""

from dataclasses import dataclass


@dataclass
class Mistake:
    name: str
    old: str
    new: str
    check: str  # the first that fails
    message: str


MISTAKES = {
    "backward": [
        Mistake(
            "forgets tanh",
            " * (1 - at(y, r, o) * at(y, r, o))",
            "",
            "d_bias is right",
            "That is the gradient of a layer without tanh.",
        ),
        Mistake(
            "ignores accumulate",
            "if (!op.accumulate) {",
            "{",
            "With accumulate set, d_weight and d_bias add up",
            "You replaced what it held.",
        ),
    ],
    "allocator": [
        Mistake(
            "merges only forwards",
            "if (block != blocks_.begin()) merge_with_next(std::prev(block));",
            "",
            "Free neighbours merge",
            "2 MiB are free in one piece",
        ),
        Mistake(
            "merges across segments",
            " && next->second.segment == block->second.segment",
            "",
            "Blocks are aligned, large enough and apart",
            "two segments that happen to touch",
        ),
    ],
    "allreduce": [
        Mistake(
            "all ranks send first",
            "peers.rank() % 2 == 0",
            "true",
            "Two ranks get the sum",
            "Deadlock: no rank can go on.\n  rank 0 waits at line 25 to send 2 values to rank 1\n"
            "  rank 1 waits at line 25 to send 2 values to rank 0\n",
        ),
        Mistake(
            "drops the remainder",
            "values.size() * place / ranks;\n  const std::size_t end = values.size() * (place + 1) / ranks;",
            "values.size() / ranks * place;\n  const std::size_t end = begin + values.size() / ranks;",
            "Any number of values is summed",
            "On rank 0, element 6 is 1 and should be 11. So rank 1's value is missing.",
        ),
        Mistake(
            "gathers from its first chunk",
            "chunk(values, rank + 1 - turn, ranks), chunk(values, rank - turn, ranks)",
            "chunk(values, rank - turn, ranks), chunk(values, rank - turn - 1, ranks)",
            "Two ranks get the sum",
            "but the receive at line 26 overwrote it",
        ),
        Mistake(
            "only rank 0 sends first",
            "peers.rank() % 2 == 0",
            "peers.rank() == 0",
            "The ranks send at the same time",
            "the ranks send one after another",
        ),
    ],
    "buckets": [
        Mistake(
            "does not wait for backward",
            "setup_.exchange.wait(*computed_);",
            "",
            "No allreduce starts before its gradients exist",
            "The allreduce of [0, 100), which you queue on exchange in submit({0, 100}), can start before",
        ),
        Mistake(
            "forgets the last bucket",
            "if (sent_ < size) send_up_to(size);",
            "",
            "Every gradient is summed once in each step",
            "The gradients [240, 260) are never summed.",
        ),
        Mistake(
            "keeps its count from the last step",
            "    sent_ = 0;\n  }",
            "  }",
            "Every gradient is summed once in each step",
            "Step 1 was right.",
        ),
        Mistake(
            "waits after each bucket",
            "sent_ = end;",
            "sent_ = end; setup_.exchange.record(*summed_); setup_.compute.wait(*summed_);",
            "Backward never waits for an allreduce",
            "in submit({0, 100}) you make compute wait",
        ),
    ],
    "sharded": [
        Mistake(
            "clips by its shard's norm",
            "ranks.all_reduce(std::span(&squared_norm, 1));",
            "",
            "Clipping uses the norm of the whole gradient",
            "Is the norm that of the whole summed gradient?",
        ),
        Mistake(
            "gathers the gradients",
            "ranks.all_gather(setup_.weights);",
            "ranks.all_gather(setup_.gradients);",
            "Every rank gets Adam's weights",
            "The next forward pass needs all the new weights on every rank.",
        ),
    ],
    "compression": [
        Mistake(
            "ignores the signs",
            "std::abs(unsent_[a]) > std::abs(unsent_[b])",
            "unsent_[a] > unsent_[b]",
            "The first step sends the largest gradients",
            "You send element 5, which is 4, but not element 1, which is -7.",
        ),
        Mistake(
            "keeps what it has sent",
            "unsent_[index] = 0;",
            "",
            "What is left out is sent later, and only once",
            "Once a value has been sent, nothing of it is left.",
        ),
    ],
    "kernel": [
        Mistake(
            "overwrites a tile too early",
            "__syncthreads();  // no thread needs them any more",
            "",
            "Stage 3: a block shares its tiles",
            "Is there a __syncthreads() after a tile is written, and another before it is overwritten?",
        ),
        Mistake(
            "loads past the edge",
            "row < matrix.rows && col < matrix.cols ? load(matrix, row, col) : 0",
            "load(matrix, row, col)",
            "Stage 3: a block shares its tiles",
            "thread (3, 0) of block (0, 0) loads row 0, column 3 of a, which is 2 x 3.",
        ),
    ],
}
