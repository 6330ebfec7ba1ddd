// Kernels that follow pointers which they load: the rows of a ragged array, and the nodes of a search tree.
#include "timed.h"

struct Node {
    Node *left, *right;
    unsigned key;
};

constexpr unsigned ROWS = 1 << 16, LONGEST = 1024, NODES = (1 << 20) - 1, QUERIES = 1 << 22;

__global__ void build(unsigned **rows, unsigned *values, Node *nodes) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, level = 31 - __clz(i + 1);
    if (i < ROWS) rows[i] = values + i * 40503 % ROWS * LONGEST;
    if (i >= NODES) return;
    bool is_leaf = 2 * i + 1 >= NODES;
    unsigned key = (2 * (i + 1 - (1 << level)) + 1) << (19 - level);
    nodes[i] = {is_leaf ? nullptr : nodes + 2 * i + 1, is_leaf ? nullptr : nodes + 2 * i + 2, key};
}

__global__ void sum_rows(unsigned *total, unsigned *const *rows) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y, sum = 0;
    const unsigned *own = rows[row];
    for (unsigned i = threadIdx.x; i < LONGEST - row % 512; i += 32) sum += own[i];
    sum = __reduce_add_sync(~0u, sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

__global__ void search(unsigned *total, const Node *root) {
    unsigned key = (blockIdx.x * blockDim.x + threadIdx.x) * 2654435761u % NODES + 1, depth = 0;
    for (const Node *node = root; node && node->key != key; depth++) node = key < node->key ? node->left : node->right;
    depth = __reduce_add_sync(~0u, depth);
    if (threadIdx.x % 32 == 0) atomicAdd(total, depth);
}

int main(int argc, char **argv) {
    Buffer<unsigned> values(ROWS * LONGEST, 1), total(1, 0);
    Buffer<unsigned *> rows(ROWS, 0);
    Buffer<Node> nodes(NODES, 0);
    build<<<NODES / 256 + 1, 256>>>(rows.data, values.data, nodes.data);
    bool is_tree = argc > 1 && argv[1][0] == 't';
    timed(total, 20, [&] {
        if (is_tree) search<<<QUERIES / 256, 256>>>(total.data, nodes.data);
        else sum_rows<<<ROWS / 8, dim3(32, 8)>>>(total.data, rows.data);
    });
}
