//! The values that findings show are those that the program had: random kernels print theirs just before they fault.

use crate::support::{Place, Random};
use regex_lite::Regex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const KERNELS: u64 = 40;
const PREAMBLE: &str = r#"#include <cstdio>
#include <cstdlib>
#define MIX(p, q) ((p) * 3 + (q))
#define SHOW(v) printf("%s %lld\n", #v, (long long)(v))
#ifdef NEVER
#define PAD 1000
#else
#define PAD 7
#endif
struct Pair { int low, high; };
__device__ int blend(int p, int q) { return p * 2 - q; }
__device__ __forceinline__ int shift(int p) { return p + 11; }
"#;

impl Random {
    fn expression(&mut self, names: &[String]) -> String {
        let [left, right] = [(); 2].map(|()| format!("(int){}", self.pick(names)));
        let recent = format!("(int){}", names[names.len() - 1]);
        let shapes = [
            format!("{recent} + {left} * STEP"),
            format!("STEP * {recent} - {left} + PAD"),
            format!("MIX({recent}, {left}) % 1009"),
            format!("blend({recent}, {right}) / 3"),
            format!("shift({recent}) - {left}"),
            format!("min({recent}, {left}) + max({right}, PAD)"),
            format!("{left} > {right} ? {recent} + 1 : {recent} - {right}"),
            format!("table[({recent} & 15)] + {left}"),
            format!("{recent} + pair.high - pair.low"),
        ];
        self.pick(&shapes).to_owned()
    }
}

/// Each variable is printed whenever it changes, by the one thread that goes on to fault.
fn kernel(number: u64, random: &mut Random) -> String {
    let mut names: Vec<String> = ["n", "threadIdx.x", "blockIdx.x"].map(String::from).into();
    let mut body = String::new();
    for index in 0..3 + random.below(4) {
        let (name, value) = (format!("v{index}"), random.expression(&names));
        let ty = random.pick(&["int", "int", "long long", "short", "unsigned"]).to_owned();
        body += &format!("    {ty} {name} = {value};\n    SHOW({name});\n");
        body += &match random.below(4) {
            0 => format!(
                "    for (int k = 0; k < 3; k++) {{\n        SHOW(k);\n        {name} += k * PAD;\n        SHOW({name});\n    }}\n"
            ),
            1 => format!("    if ({name} % 2)\n        {name} = {};\n    SHOW({name});\n", random.expression(&names)),
            _ => String::new(),
        };
        names.push(name);
    }
    let last = &names[names.len() - 1];
    format!(
        "template <int STEP> __global__ void k{number}(int *out, const int *table, int n, Pair pair) {{
    if (threadIdx.x != 5 || blockIdx.x != 2) return;
    SHOW(n), SHOW(STEP), SHOW(PAD), SHOW(threadIdx.x), SHOW(blockIdx.x), SHOW(pair.low), SHOW(pair.high);
{body}    int last = (int){last} + 90000000;
    SHOW(last);
    out[last] = 1;
}}
"
    )
}

fn program(seed: u64) -> String {
    let mut random = Random(seed);
    let kernels: String = (0..KERNELS).map(|number| kernel(number, &mut random)).collect();
    let launch = |number| {
        format!("    case {number}: k{number}<{}><<<3, 8>>>(out, table, 29, Pair{{3, 8}}); break;\n", number % 5 + 2)
    };
    let launches: String = (0..KERNELS).map(launch).collect();
    format!(
        "{PREAMBLE}{kernels}int main(int, char **words) {{
    int *out, *table, numbers[16];
    for (int i = 0; i < 16; i++) numbers[i] = i * 7 - 40;
    cudaMalloc(&out, 64), cudaMalloc(&table, sizeof numbers);
    cudaMemcpy(table, numbers, sizeof numbers, cudaMemcpyHostToDevice);
    switch (atoi(words[1])) {{
{launches}    }}
    cudaDeviceSynchronize();
}}
"
    )
}

/// Holds each `NAME = VALUE` of a finding against what was printed. Returns how many there were.
fn compare(finding: &Value, stdout: &str) -> usize {
    let mut printed: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (name, value) in stdout.lines().filter_map(|line| line.split_once(' ')) {
        printed.entry(name).or_default().insert(value);
    }
    let labels =
        finding["related"].as_array().unwrap().iter().map(|entry| &entry["message"]).chain([&finding["label"]]);
    let text = labels.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
    let stated = Regex::new(r"(?m)(?:^|, |; |from |with |\(int\))([A-Za-z][\w.]*) = (-?\d+(?:,\d{3})*)").unwrap();
    let known = stated.captures_iter(&text).filter(|found| printed.contains_key(&found[1]));
    let check = |found: &regex_lite::Captures| {
        assert!(
            printed[&found[1]].contains(&*found[2].replace(',', "")),
            "`{}` is not among:\n{stdout}\n{text}",
            &found[0]
        );
    };
    known.inspect(check).count()
}

/// `SEED=N` tries other kernels.
#[test]
fn shown_values_are_those_that_the_program_prints() {
    let seed = std::env::var("SEED").map_or(17, |seed| seed.parse().unwrap());
    let place = Place::new("values");
    place.write("random.cu", program(seed));
    place.nvcc(&["-lineinfo", "random.cu", "-o", "optimized"]);
    for kernel in (0..KERNELS).map(|number| number.to_string()) {
        let outcome = place.run(&["random.cu", "--", &kernel]).finds(&["out-of-bounds"]);
        assert!(compare(&outcome.findings()[0], &outcome.stdout) >= 4, "too few values:\n{}", outcome.stderr);
        let optimized = place.run(&["./optimized", &kernel]).finds(&["out-of-bounds"]);
        compare(&optimized.findings()[0], &optimized.stdout);
    }
}
