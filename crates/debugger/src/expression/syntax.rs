//! Parses an expression.

/// Ends text that nests without reason, before it ends the stack.
const MOST_TOKENS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Syntax {
    /// As it is written.
    Number(String),
    Character(u8),
    Name(String),
    Member(Box<Syntax>, String),
    Index(Box<Syntax>, Box<Syntax>),
    Call(String, Vec<Syntax>),
    Prefix(&'static str, Box<Syntax>),
    Binary(&'static str, Box<Syntax>, Box<Syntax>),
    Choice(Box<[Syntax; 3]>),
    /// A type's name and its number of stars.
    Type(String, usize),
    Cast(Box<Syntax>, Box<Syntax>),
}

/// From the loosest to the tightest. Python's `not` lies between `and` and the rest.
const BINARY: [&[&str]; 11] = [
    &["||", "or"],
    &["&&", "and"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%", "//"],
];
const ABOVE_NOT: usize = 2;

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '$')
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return found };
        let is_number = text.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
        let continues = |(at, c): &(usize, char)| {
            let is_exponent = matches!(c, '+' | '-') && text[..*at].ends_with(['e', 'E']) && !text.starts_with("0x");
            c.is_alphanumeric() || *c == '_' || *at == 0 || is_number && (*c == '.' || is_exponent)
        };
        let length = match first {
            _ if is_number || is_name(text) => {
                text.char_indices().find(|own| !continues(own)).map_or(text.len(), |(at, _)| at)
            }
            '\'' => text[1..].find('\'').map_or(text.len(), |end| end + 2),
            _ if ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "//", "::"]
                .iter()
                .any(|own| text.starts_with(own)) =>
            {
                2
            }
            _ => first.len_utf8(),
        };
        found.push(&text[..length]);
        text = &text[length..];
    }
}

/// Those that stand for variables, and not for members.
pub fn names_in(text: &str) -> Vec<String> {
    let all = tokens(text);
    let is_variable = |&at: &usize| is_name(all[at]) && (at == 0 || !matches!(all[at - 1], "." | "->"));
    (0..all.len()).filter(is_variable).map(|at| all[at].to_owned()).collect()
}

/// `is_type` says whether a word can start the name of a type.
pub fn parse(text: &str, is_type: &dyn Fn(&str) -> bool) -> Result<Syntax, String> {
    let tokens = tokens(text);
    if tokens.len() > MOST_TOKENS {
        return Err("the expression is too long".into());
    }
    let mut parser = Parser { rest: &tokens, is_type };
    let syntax = parser.choice()?;
    if parser.rest.is_empty() { Ok(syntax) } else { Err(parser.problem()) }
}

struct Parser<'p> {
    rest: &'p [&'p str],
    is_type: &'p dyn Fn(&str) -> bool,
}

type Parsed = Result<Syntax, String>;

impl<'p> Parser<'p> {
    fn problem(&self) -> String {
        match self.rest.first() {
            None => "the expression ends too soon".into(),
            Some(&"=") => "a replay cannot be changed, so there is no assignment; `==` compares".into(),
            Some(_) => format!("the expression cannot be read from `{}` on", self.rest.join(" ")),
        }
    }

    fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'p str> {
        let (first, rest) = self.rest.split_first().filter(|(first, _)| is_wanted(first))?;
        self.rest = rest;
        Some(first)
    }

    fn one_of(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        wanted.iter().copied().find(|own| self.take(|token| token == *own).is_some())
    }

    fn expect(&mut self, token: &'static str) -> Result<(), String> {
        self.one_of(&[token]).map(drop).ok_or_else(|| self.problem())
    }

    fn choice(&mut self) -> Parsed {
        let condition = self.binary(0)?;
        if self.one_of(&["?"]).is_none() {
            return Ok(condition);
        }
        let chosen = self.choice()?;
        self.expect(":")?;
        Ok(Syntax::Choice([condition, chosen, self.choice()?].into()))
    }

    /// Operators of this level and tighter ones.
    fn binary(&mut self, least: usize) -> Parsed {
        let mut left = match self.one_of(&["not"]) {
            Some(_) => Syntax::Prefix("!", self.binary(ABOVE_NOT)?.into()),
            None => self.prefix()?,
        };
        while let Some((level, word)) =
            (least..BINARY.len()).find_map(|level| Some((level, self.one_of(BINARY[level])?)))
        {
            let operator = if level < ABOVE_NOT { BINARY[level][0] } else { word };
            left = Syntax::Binary(operator, left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    /// A type in parentheses, if one comes next.
    fn type_name(&mut self) -> Option<Syntax> {
        let (&"(", inside) = self.rest.split_first()? else { return None };
        let words = inside.iter().take_while(|word| is_name(word)).count();
        let stars = inside[words..].iter().take_while(|word| **word == "*").count();
        let name: Vec<&str> =
            inside[..words].iter().copied().filter(|word| !matches!(*word, "const" | "struct")).collect();
        (inside.get(words + stars) == Some(&")") && (self.is_type)(name.first()?)).then_some(())?;
        self.rest = &inside[words + stars + 1..];
        Some(Syntax::Type(name.join(" "), stars))
    }

    fn prefix(&mut self) -> Parsed {
        if let Some(ty) = self.type_name() {
            return Ok(Syntax::Cast(ty.into(), self.prefix()?.into()));
        }
        match self.one_of(&["-", "+", "!", "~", "*", "&", "sizeof"]) {
            Some("sizeof") => Ok(Syntax::Prefix("sizeof", self.type_name().map_or_else(|| self.prefix(), Ok)?.into())),
            Some(operator) => Ok(Syntax::Prefix(operator, self.prefix()?.into())),
            None => self.postfix(),
        }
    }

    fn listed(&mut self, close: &'static str) -> Result<Vec<Syntax>, String> {
        let mut items = vec![self.choice()?];
        while self.one_of(&[","]).is_some() {
            items.push(self.choice()?);
        }
        self.expect(close).map(|()| items)
    }

    fn postfix(&mut self) -> Parsed {
        let mut syntax = self.primary()?;
        while let Some(operator) = self.one_of(&["[", ".", "->", "("]) {
            syntax = match (operator, syntax) {
                // Python's `a[i, j]` is C's `a[i][j]`.
                ("[", array) => {
                    self.listed("]")?.into_iter().fold(array, |array, index| Syntax::Index(array.into(), index.into()))
                }
                ("(", Syntax::Name(name) | Syntax::Member(_, name)) => Syntax::Call(name, self.listed(")")?),
                ("(", _) => return Err("only a function's name can be called".into()),
                (_, owner) => Syntax::Member(owner.into(), self.take(is_name).ok_or_else(|| self.problem())?.into()),
            };
        }
        Ok(syntax)
    }

    fn primary(&mut self) -> Parsed {
        if self.one_of(&["("]).is_some() {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        } else if let Some(mut name) = self.take(is_name) {
            // The debug information is searched by the last part of a qualified name.
            while self.one_of(&["::"]).is_some() {
                name = self.take(is_name).ok_or_else(|| self.problem())?;
            }
            return Ok(Syntax::Name(name.into()));
        } else if let Some(number) =
            self.take(|token| token.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit()))
        {
            return Ok(Syntax::Number(number.into()));
        }
        let character = self.take(|token| matches!(token.as_bytes(), [b'\'', _, b'\'']));
        character.map(|token| Syntax::Character(token.as_bytes()[1])).ok_or_else(|| self.problem())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Parsed {
        parse(text, &|name| name == "float")
    }

    #[test]
    fn operators_bind_as_in_c_and_python() {
        for (text, meant) in [
            ("a + b * c << 2 < d", "((a + (b * c)) << 2) < d"),
            ("a - b - c", "(a - b) - c"),
            ("*p@n + 1", "(*p)@(n + 1)"),
            ("(float)i / 2", "((float)i) / 2"),
            ("not a == 1 and b or c", "(!(a == 1) && b) || c"),
            ("m[i, j].x", "((m[i])[j]).x"),
            ("a ? b : c ? d : 1e-3f", "a ? b : (c ? d : (1e-3f))"),
        ] {
            assert_eq!(parsed(text).unwrap(), parsed(meant).unwrap(), "{text}");
        }
    }

    #[test]
    fn what_is_no_expression_is_refused() {
        for text in ["", "a +", "(a", "a b", "a[", "a.", "'", "'é'", "x = 1", "a ? b", "§", &"(".repeat(5000)] {
            assert!(parsed(text).is_err(), "{text}");
        }
    }
}
