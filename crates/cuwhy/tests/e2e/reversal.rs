//! Steps through random kernels. The debugger shows what they print, and going back and on again changes nothing.

use crate::support::{Conversation, Place, Random};
use regex_lite::Regex;

const KERNELS: usize = 6;
const BLOCKS: usize = 3;
const THREADS: usize = 64;
const JUMPS: usize = 12;
const PREAMBLE: &str = r#"#include <cstdio>
__device__ int chosen;
__device__ __noinline__ void show(int line, long long value) {
    if (blockIdx.x * blockDim.x + threadIdx.x == chosen) printf("%d %lld\n", line, value);
}
#define SHOW(v) show(__LINE__, v)
struct Pair { int low, high; };
__device__ int blend(int p, int q) {
    int twice = p * 2;
    SHOW(twice);
    return twice - q;
}
__device__ __forceinline__ int shift(int p) {
    int moved = p + 11;
    SHOW(moved);
    return moved;
}
"#;

fn formula(random: &mut Random, names: &[String]) -> String {
    let [left, right] = [(); 2].map(|()| format!("(int){}", random.pick(names)));
    let shapes = [
        format!("({left} * 7 + {right}) % 1009"),
        format!("blend({left}, {right}) / 3"),
        format!("shift({left}) - {right}"),
        format!("{left} > {right} ? {left} + 1 : {right} - 5"),
        format!("min({left}, {right}) + pair.high"),
    ];
    random.pick(&shapes).to_owned()
}

/// Statements that change `name`, and show what they change.
fn change(random: &mut Random, name: &str, names: &[String]) -> String {
    let [value, other] = [(); 2].map(|()| formula(random, names));
    let shapes = [
        format!("for (int k = 0; k < 1 + t % 3; k++) {{\nSHOW(k);\n{name} += {value};\nSHOW({name});\n}}"),
        format!("if ({name} % 2) {{\n{name} = {value};\nSHOW({name});\n}} else {{\n{name} = {other};\n}}"),
        format!("tile[t] = {value};\n__syncthreads();\nSHOW(tile[t ^ 37]);\n{name} = tile[t ^ 37];\n__syncthreads();"),
        format!("{name} = __shfl_xor_sync(~0u, (int){name}, 5);"),
        format!("pair.high = {value};\nSHOW(pair.high);"),
        format!("own[t % 4] = {value};\nSHOW(own[t % 4]);\n{name} -= own[1];"),
        format!("{{\nauto kept = {name};\n{name} = {value};\nSHOW({name});\n{name} = t % 2 ? kept : {name};\n}}"),
        format!(
            "for (int k = 0, spare = {value}; k < 3; k++) {{\nint held = {name};\n{name} = spare;\nspare = held;\nSHOW(spare);\nSHOW({name});\n}}"
        ),
        format!("out[i] += {value};\nSHOW(out[i]);"),
    ];
    format!("{}\nSHOW({name});\n", random.pick(&shapes))
}

fn kernel(number: usize, random: &mut Random) -> String {
    let mut names: Vec<String> = ["n", "t", "i"].map(String::from).into();
    let mut body = String::new();
    for index in 0..4 {
        let (name, value) = (format!("v{index}"), formula(random, &names));
        body +=
            &format!("{} {name} = {value};\nSHOW({name});\n", random.pick(&["int", "long long", "short", "unsigned"]));
        names.push(name.clone());
        body += &change(random, &name, &names);
        body += &format!("SHOW({});\n", random.pick(&names));
    }
    format!(
        "__global__ void k{number}(int *out, int n) {{
__shared__ int tile[{THREADS}];
int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
int own[4] = {{1, 2, 3, 4}};
Pair pair = {{n, t}};
{body}out[i] = v3;
}}
"
    )
}

/// Gives its source, and for each kernel the thread that prints.
fn program(random: &mut Random) -> (String, Vec<usize>) {
    let kernels: String = (0..KERNELS).map(|number| kernel(number, random)).collect();
    let chosen: Vec<usize> = (0..KERNELS).map(|_| random.below(BLOCKS * THREADS)).collect();
    let launch = |(number, thread)| {
        format!(
            "thread = {thread}, cudaMemcpyToSymbol(chosen, &thread, 4), k{number}<<<{BLOCKS}, {THREADS}>>>(out, 29);\n"
        )
    };
    let launches: String = chosen.iter().enumerate().map(launch).collect();
    let main =
        format!("int *out, thread;\ncudaMalloc(&out, 4096), cudaMemset(out, 0, 4096);\n{launches}cudaFree(out);");
    (format!("{PREAMBLE}{kernels}int main() {{\n{main}\n}}\n"), chosen)
}

/// The thread's calls and variables, its warp's, and the memory of its block and of the grid.
fn state(debugger: &mut Conversation) -> String {
    let all = debugger.ask("backtrace\ninfo locals\nlanes v0\nprint out[0]@192");
    Regex::new(r"\$\d+").unwrap().replace_all(&all, "").into_owned()
}

/// Steps to the thread's end. Gives the state at each stop, and adds each shown value as the kernel would print it.
fn walk(debugger: &mut Conversation, shown: &mut String) -> Vec<String> {
    let showing = Regex::new(r"(?m)^(\d+)\t *SHOW\((.*)\);").unwrap();
    let mut states = vec![state(debugger)];
    let mut line_before = String::new();
    loop {
        let reply = debugger.ask("step");
        if reply.contains("has run its last line") {
            return states;
        }
        assert!(!reply.contains("error") && states.len() < 2000, "{reply}");
        states.push(state(debugger));
        // A line is come to once more when its call returns.
        if let Some(found) = showing.captures(&reply).filter(|found| found[1] != line_before) {
            let value = debugger.ask(&format!("print {}", &found[2]));
            *shown += &format!("{} {}", &found[1], value.split_once(" = ").map_or(&*value, |(_, value)| value));
        }
        if !states[states.len() - 1].starts_with("#0  show ") {
            line_before = showing.captures(&reply).map(|found| found[1].to_owned()).unwrap_or_default();
        }
    }
}

/// `SEED=N` tries other kernels.
#[test]
fn variables_are_what_the_kernel_prints_and_going_back_restores_them() {
    let mut random = Random(std::env::var("SEED").map_or(21, |seed| seed.parse().unwrap()));
    let (place, (source, chosen)) = (Place::new("reversal"), program(&mut random));
    place.write("random.cu", source);
    // This is an optimized build, with no debugger in it.
    let printed = place.run(&["random.cu"]).finds(&[]).exits(0).stdout;
    let (mut debugger, mut shown) = (Conversation::start(&place, "random.cu"), String::new());
    for (number, thread) in chosen.into_iter().enumerate() {
        let condition = format!("blockIdx.x == {} && threadIdx.x == {}", thread / THREADS, thread % THREADS);
        let stop = debugger.ask(&format!("tbreak k{number} if {condition}\n{}", if number == 0 { "run" } else { "c" }));
        assert!(stop.contains(&format!("Temporary breakpoint {}, k{number} (", number + 1)), "{stop}");
        let states = walk(&mut debugger, &mut shown);
        debugger.ask("reverse-continue");
        let mut now = 0;
        for _ in 0..JUMPS {
            assert_eq!(state(&mut debugger), states[now], "stop {now} of kernel {number}");
            let next = random.below(states.len());
            debugger.ask(&format!("{} {}", if next < now { "reverse-step" } else { "step" }, next.abs_diff(now)));
            now = next;
        }
    }
    assert!(printed.lines().count() > 12 * KERNELS, "{printed}");
    assert_eq!(shown, printed);
    // All that going back and forth has not touched the program's own run.
    assert!(debugger.ask("continue").contains(&printed[printed.trim_end().rfind('\n').unwrap()..]));
}
