// nvcc: -lcuda
// A digest of each form of wgmma and of mma.sp. Floats are small multiples of a half, so that no sum is rounded.
#include <cstdint>
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>
#include <string>
#include <vector>
using std::string;
using std::to_string;

constexpr int REGION = 20480, PER_THREAD = 144, THREADS = 128;

struct Form {
    string name, a, b, d, instruction;
    int sums, threads;
};

uint32_t state = 1;
uint32_t draw() { return (state = state * 1664525 + 1013904223) >> 8; }

uint32_t word(const string &type) {
    auto packed = [](int bits, std::vector<uint32_t> values) {
        uint64_t all = 0;
        for (int i = 0; i < 32 / bits; i++) {
            uint32_t value = values[draw() % values.size()];
            all = all << bits | value | (bits > 4 ? draw() % 2 << (bits - 1) : 0);
        }
        return uint32_t(all);
    };
    if (type == "e4m3") return packed(8, {0x30, 0x38, 0x3c, 0x40});
    if (type == "e5m2") return packed(8, {0x38, 0x3c, 0x3e, 0x40});
    if (type == "f16") return packed(16, {0x3800, 0x3c00, 0x3e00, 0x4000});
    if (type == "bf16") return packed(16, {0x3f00, 0x3f80, 0x3fc0, 0x4000});
    if (type == "f32" || type == "tf32") return packed(32, {0x3f000000, 0x3f800000, 0x3fc00000, 0x40000000});
    if (type == "pairs") return packed(4, {4, 8, 9, 12, 13, 14});
    if (type == "halves") return packed(4, {4, 14});
    if (type == "s32") return 0x7fff8000 + draw() % 0x10000;
    uint32_t high = draw();
    return high << 16 ^ draw();
}

string registers(const string &name, int count) {
    string list;
    for (int i = 0; i < count; i++) list += (i ? ", %" : "{%") + name + to_string(i);
    return list + "}";
}

int bits(const string &type) { return type[0] == 'e' ? 8 : std::stoi(type.substr(type.find_first_of("123468"))); }

struct Options {
    int n = 64, swizzle = 0, start = 0, phase = 0, selector = -1;
    bool inRegisters = false, transposeA = false, transposeB = false, keeps = true, negates = false;
    string extra;
};

Form warpgroup(string d, string a, string b, Options o) {
    bool sparse = o.selector >= 0;
    uint64_t stride = o.n > 64 ? 512 : 2048, leading = o.n > 64 ? 128 : 1024;
    uint64_t fields = leading >> 4 << 16 | stride >> 4 << 32 | uint64_t(o.phase) << 49 | uint64_t(o.swizzle) << 62;
    string name = string("wgmma.mma_async") + (sparse ? ".sp" : "") + ".sync.aligned.m64n" + to_string(o.n) + "k" +
                  to_string((sparse ? 512 : 256) / bits(a)) + "." + d + "." + a + "." + b + o.extra;
    int sums = o.n * bits(d) / 64;
    string tail = sparse ? ", %e, " + to_string(o.selector) : "";
    tail += o.keeps ? ", 1" : ", 0";
    if (d != "s32") tail += o.negates ? ", -1, 1" : ", 1, 1";
    if (bits(a) == 16) tail += (o.inRegisters ? "" : ", " + to_string(o.transposeA)) + ", " + to_string(o.transposeB);
    string text = "add.u64 %x, %tile, " + to_string(o.start >> 4) + ";\nor.b64 %x, %x, " + to_string(fields) +
                  "U;\nadd.u64 %y, %x, " + to_string(REGION >> 4) + ";\nwgmma.fence.sync.aligned;\n" + name + " " +
                  registers("d", sums) + ", " + (o.inRegisters ? registers("a", 4) : "%x") + ", %y" + tail +
                  ";\nwgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n";
    name += tail + " swizzle " + to_string(o.swizzle) + " from " + to_string(o.start) + " phase " + to_string(o.phase);
    return {name + (o.inRegisters ? " in registers" : ""), a, b, d, text, sums, THREADS};
}

Form sparse(string kind, int k, string d, string a, int selector) {
    string name = "mma." + kind + ".sync.aligned.m16n8k" + to_string(k) + ".row.col." + d + "." + a + "." + a + "." + d;
    int count = k * bits(a) / 128, sums = bits(d) / 8;
    string text = name + " " + registers("d", sums) + ", " + registers("a", count) + ", " + registers("b", count) + ", " +
                  registers("d", sums) + ", %e, " + to_string(selector) + ";\n";
    return {name + " " + to_string(selector), a, a, d, text, sums, 32};
}

string kernel(int index, const Form &form) {
    string loads = "ld.global.b32 %e, [%own+32];\n", stores;
    for (int i = 0; i < 8; i++) loads += string("ld.global.b32 %") + "ab"[i / 4] + to_string(i % 4) + ", [%own+" + to_string(4 * i) + "];\n";
    for (int i = 0; i < form.sums; i++) {
        loads += "ld.global.b32 %d" + to_string(i) + ", [%own+" + to_string(64 + 4 * i) + "];\n";
        stores += "st.global.b32 [%own+" + to_string(64 + 4 * i) + "], %d" + to_string(i) + ";\n";
    }
    return ".visible .entry form" + to_string(index) + R"((.param .u64 data) {
.shared .align 1024 .b8 tiles[40960];
.reg .b32 %a<4>, %b<4>, %d<128>, %e, %i, %s, %t, %v;
.reg .b64 %data, %own, %tile, %x, %y;
.reg .pred %more;
ld.param.u64 %data, [data];
mov.u32 %t, %tid.x;
mov.u32 %s, tiles;
shr.u32 %v, %s, 4;
cvt.u64.u32 %tile, %v;
mad.wide.u32 %own, %t, 576, %data;
add.u64 %own, %own, 40960;
shl.b32 %i, %t, 2;
again:
mad.wide.u32 %x, %i, 1, %data;
ld.global.b32 %v, [%x];
add.u32 %t, %s, %i;
st.shared.b32 [%t], %v;
add.u32 %i, %i, 512;
setp.lt.u32 %more, %i, 40960;
@%more bra again;
fence.proxy.async;
bar.sync 0;
)" + loads + form.instruction + stores + "ret;\n}\n";
}

std::vector<Form> forms() {
    std::vector<Form> all;
    std::vector<std::vector<string>> types = {{"f32", "f16", "f16"},   {"f16", "f16", "f16"},   {"f32", "bf16", "bf16"},
                                              {"f32", "tf32", "tf32"}, {"f32", "e4m3", "e5m2"}, {"f16", "e5m2", "e4m3"},
                                              {"s32", "s8", "u8"},     {"s32", "u8", "s8"}};
    auto add = [&](int type, auto change) {
        Options options;
        change(options);
        all.push_back(warpgroup(types[type][0], types[type][1], types[type][2], options));
    };
    for (int type = 0; type < 8; type++)
        for (int variant = 0; variant < 4; variant++)
            add(type, [&](Options &o) {
                o.n = 16, o.swizzle = (type + variant) % 4, o.inRegisters = variant % 2;
                o.selector = variant < 2 ? -1 : type < 4 ? variant % 2 : 0;
            });
    for (int swizzle = 0; swizzle < 4; swizzle++) {
        for (int variant = 0; variant < 6; variant++)
            add(0, [&](Options &o) {
                o.swizzle = swizzle, o.transposeA = variant & 1, o.transposeB = variant & 2 || variant == 5;
                o.selector = variant < 4 ? -1 : 0;
            });
        for (int phase : {0, 3}) add(0, [&](Options &o) { o.n = 16, o.swizzle = swizzle, o.start = 384, o.phase = phase; });
    }
    for (int swizzle : {1, 2}) add(0, [&](Options &o) { o.swizzle = swizzle, o.start = 32; });
    for (int n : {8, 24, 104, 256}) add(2, [&](Options &o) { o.n = n, o.swizzle = 2; });
    add(0, [](Options &o) { o.keeps = false; });
    add(0, [](Options &o) { o.negates = true; });
    add(6, [](Options &o) { o.extra = ".satfinite"; });
    types.push_back({"s32", "b1", "b1"});
    add(8, [](Options &o) { o.extra = ".and.popc"; });
    for (int selector : {0, 1}) {
        for (string d : {"f16", "f32"}) all.push_back(sparse("sp", 16, d, "f16", 3 * selector)), all.push_back(sparse("sp", 32, d, "f16", selector));
        all.push_back(sparse("sp::ordered_metadata", 32, "f32", "bf16", selector));
        all.push_back(sparse("sp", 8, "f32", "tf32", 1 + selector)), all.push_back(sparse("sp", 16, "f32", "tf32", selector));
        all.push_back(sparse("sp", 32, "s32", "s8", selector)), all.push_back(sparse("sp", 64, "s32", "u4", selector));
    }
    all.push_back(sparse("sp", 64, "s32", "u8", 0)), all.push_back(sparse("sp", 128, "s32", "s4", 0));
    all.push_back(sparse("sp", 64, "f32", "e4m3", 0));
    return all;
}

int main() {
    std::vector<Form> all = forms();
    string text = ".version 8.5\n.target sm_90a\n.address_size 64\n";
    for (size_t i = 0; i < all.size(); i++) text += kernel(i, all[i]);
    std::vector<uint32_t> words(2 * REGION / 4 + THREADS * PER_THREAD);
    uint32_t *data;
    cudaMalloc(&data, words.size() * 4);
    CUmodule module;
    if (cuModuleLoadData(&module, text.c_str())) return fputs(text.c_str(), stderr), 1;
    for (size_t i = 0; i < all.size(); i++) {
        const Form &form = all[i];
        for (int at = 0; at < int(words.size()); at++) {
            int own = (at - 2 * REGION / 4) % PER_THREAD;
            bool isA = at < REGION / 4 || (at >= 2 * REGION / 4 && own < 4);
            words[at] = word(isA ? form.a : own < 8 ? form.b : own > 8 ? form.d : form.a == "tf32" ? "halves" : "pairs");
        }
        cudaMemcpy(data, words.data(), words.size() * 4, cudaMemcpyHostToDevice);
        CUfunction function;
        cuModuleGetFunction(&function, module, ("form" + to_string(i)).c_str());
        void *arguments[] = {&data};
        cuLaunchKernel(function, 1, 1, 1, form.threads, 1, 1, 0, 0, arguments, nullptr);
        cudaError_t status = cudaMemcpy(words.data(), data, words.size() * 4, cudaMemcpyDeviceToHost);
        uint64_t digest = 0;
        for (uint32_t value : words) digest = digest * 1000003 + value;
        printf("%s: %016llx %d\n", form.name.c_str(), (unsigned long long)digest, status);
    }
    cuModuleUnload(module);
    cudaFree(data);
}
