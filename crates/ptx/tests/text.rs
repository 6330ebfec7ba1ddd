//! Parsing and printing.

use cuwhy_ptx::{Initial, Instruction, MAX_NESTING, Number, Operand, Statement, parse, parse_statements};

const SAMPLE: &str = include_str!("sample.ptx");

fn instructions(statements: &[Statement]) -> Vec<&Instruction> {
    statements.iter().filter_map(|s| if let Statement::Instruction(i) = s { Some(i) } else { None }).collect()
}

fn value(expression: &str) -> Operand {
    instructions(&parse_statements(&format!("mov.b64 a, {expression};")).unwrap())[0].operands[1].clone()
}

#[test]
fn the_sample_is_understood() {
    let module = parse(SAMPLE).unwrap();
    assert_eq!(module.files[&1], "/home/café/a b.cu");
    assert_eq!(module.files[&2], "/usr/include/helper.h");
    assert_eq!(module.variables[0].initializer, [1, 0, 2, 3].map(|n| Initial::Number(Number::Int(n))));
    assert!(module.variables[1].managed);
    assert_eq!(module.variables[1].bytes(), 16);
    let second_byte = Initial::Address { name: "grid".into(), offset: 1, generic: true, byte: Some(1) };
    assert_eq!(module.variables[2].initializer[1], second_byte);
    let kernel = module.functions.last().unwrap();
    assert_eq!(kernel.params[0].alignment(), 8);
    assert_eq!(kernel.directives[0], ("maxntid".into(), vec![128, 1, 1]));
    assert_eq!(kernel.locations[1].inlined_at, Some(0));
    let all = instructions(kernel.body.as_ref().unwrap());
    assert!(all.iter().all(|instruction| instruction.mnemonic != Instruction::UNPARSED));
    assert_eq!(all[1].operands[1], Operand::Address { base: Some("%rd1".into()), offset: -8 });
    assert_eq!(all[2].to_string(), "setp.ne.b32 p|%p1, %r1, 17");
}

#[test]
fn printing_then_parsing_gives_the_same_tree() {
    for text in [SAMPLE, ".version 8.0 .global .u32 no_target;", ".version 8.0 .section .debug_str // note\n{}"] {
        let module = parse(text).unwrap();
        assert_eq!(parse(&module.to_string()).unwrap(), module);
    }
}

#[test]
fn a_byte_order_mark_and_carriage_returns_change_nothing() {
    let saved = format!("\u{feff}{}\0", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(parse(&saved).unwrap().functions, parse(SAMPLE).unwrap().functions);
}

#[test]
fn constant_expressions_follow_the_manual() {
    for (expression, wanted) in [
        ("1 + 2 * 3", 7),
        ("10 - 3 - 2", 5),
        ("010 + 0b11 + 0x1eU", 41),
        ("-8 >> 1", -4),
        ("(.u64)-8 >> 60", 15),
        ("-1 < 0U", 0),
        ("~0", -1),
        ("!5 ? 1 : WARP_SZ - 1", 31),
        ("-9223372036854775808", i64::MIN),
    ] {
        assert_eq!(value(expression), Operand::Number(Number::Int(wanted)), "{expression}");
    }
    assert_eq!(value("-1.5e-1 * 2.0"), Operand::Number(Number::F64((-0.3f64).to_bits())));
    assert_eq!(value("0d7FF0000000000001"), Operand::Number(Number::F64(0x7FF0_0000_0000_0001)));
}

#[test]
fn a_statement_that_cannot_be_parsed_is_kept() {
    let statements = parse_statements("@p future a, <b> 1/0; ret;").unwrap();
    let all = instructions(&statements);
    assert_eq!((all[0].opcode(), all[1].opcode()), (Instruction::UNPARSED, "ret"));
    assert_eq!(all[0].to_string(), "@p future a, <b> 1/0");
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = "(".repeat(100_000);
    for (body, complaint) in [
        ("{".repeat(MAX_NESTING + 1), "nesting"),
        (format!("mov.b32 a, {deep}1;"), "nesting"),
        (".reg .b32 %r<4000000>, %s<4000000>;".to_owned(), "registers"),
        (".global .b8 a[2][99999999999] = {{1}, {2}};".to_owned(), "elements"),
    ] {
        let error = parse(&format!(".version 8.0\n.target sm_90\n.entry k() {{ {body} }}")).unwrap_err();
        assert!(error.line == 3 && error.message.contains(complaint), "{error}");
    }
}

#[test]
fn damaged_text_is_refused_or_survives_printing() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "{}[]()<>,;:.|!@+-*/\"\\ \n\0é09xf%".chars().collect();
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut text: Vec<char> = SAMPLE.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len() - 4);
            text.splice(at..at + random.usize(..4), random.choice(alphabet.iter().copied()));
        }
        if let Ok(module) = parse(&String::from_iter(text))
            && !module.target.is_empty()
        {
            let printed = module.to_string();
            assert_eq!(parse(&printed).map(|again| again.to_string()).as_ref(), Ok(&printed));
            accepted += 1;
        }
    }
    assert!(accepted > 500, "{accepted}");
}
