// Sums values over a work group. Threads synchronize only at barriers, so any GPU can run it.
const int GROUP_SIZE = 256;
layout(local_size_x = 256) in;

shared uint partial_sums[GROUP_SIZE];

void synchronize_group() {
    memoryBarrierShared();
    barrier();
}

// Returns the exclusive prefix sum of `value` over the work group (Hillis and Steele). All threads must call it.
uint compute_prefix_sum(uint value, out uint total) {
    int thread = int(gl_LocalInvocationID.x);
    uint sum = value;
    for (int stride = 1; stride < GROUP_SIZE; stride *= 2) {
        partial_sums[thread] = sum;
        synchronize_group();
        if (thread >= stride) sum += partial_sums[thread - stride];
        synchronize_group();
    }
    partial_sums[thread] = sum;
    synchronize_group();
    total = partial_sums[GROUP_SIZE - 1];
    synchronize_group();
    return sum - value;
}
