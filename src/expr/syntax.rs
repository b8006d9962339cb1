//! SQL's expression grammar. Only its operators are reserved, so `user`, `order` and `date` are field names.

use std::ops::Range;

use super::{
    aggregate::{AggregateFunction, AggregateSyntax},
    functions::{self, Function},
    names::Name,
    operators::{Arithmetic, Comparison},
};
use crate::domain::{Conventions, DeclaredType, Type, Value, Zone};

/// Bounds the recursion of parsing and evaluation.
const MAX_DEPTH: usize = 200;
const RESERVED: [&str; 11] = ["and", "or", "not", "is", "in", "between", "like", "ilike", "when", "then", "else"];

#[derive(Clone, Debug)]
pub(super) enum Tree {
    Literal(Value<'static>),
    Name(Name, Range<usize>),
    Apply(Operation, Vec<Tree>),
    Aggregate(AggregateSyntax, Vec<Tree>),
}

#[derive(Clone, Copy)]
pub(super) enum Grammar {
    Plain,
    WithAggregates,
    InsideAggregate,
}

#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Operation {
    Arithmetic(Arithmetic),
    Compare(Comparison),
    Negate,
    Concat,
    And,
    Or,
    Not,
    IsNull,
    IsDistinct,
    In,
    Between,
    Like {
        ignore_case: bool,
        escape: Option<char>,
    },
    /// Conditions and results alternate, and the `ELSE` result is last.
    Case,
    /// The same after a first operand, with values to compare it to in place of conditions.
    CaseOf,
    Cast(DeclaredType),
    Call(&'static Function),
}

impl Tree {
    pub fn collect_names<'a>(&'a self, found: &mut Vec<(&'a Name, Range<usize>)>) {
        match self {
            Self::Literal(_) => {}
            Self::Name(name, place) => found.push((name, place.clone())),
            Self::Apply(_, operands) | Self::Aggregate(_, operands) => {
                operands.iter().for_each(|operand| operand.collect_names(found))
            }
        }
    }

    pub fn collect_aggregates<'a>(&'a self, found: &mut Vec<&'a AggregateSyntax>) {
        match self {
            Self::Literal(_) | Self::Name(..) => {}
            Self::Apply(_, operands) => operands.iter().for_each(|operand| operand.collect_aggregates(found)),
            Self::Aggregate(syntax, _) => found.push(syntax),
        }
    }

    fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Apply(Operation::Not, vec![self]) } else { self }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    QuotedName(String),
    Text(String),
    Number(&'a str),
    Symbol(&'a str),
    End,
}

type Parsed<T> = Result<T, String>;

pub(super) fn parse(source: &str, grammar: Grammar) -> Parsed<Tree> {
    let mut parser = Parser { source, grammar, token: Token::End, place: 0..0, last_end: 0, depth: 0 };
    parser.advance()?;
    let tree = parser.expression(0)?;
    if parser.token == Token::End { Ok(tree) } else { Err(parser.unexpected("an operator or the end")) }
}

struct Parser<'a> {
    source: &'a str,
    grammar: Grammar,
    token: Token<'a>,
    place: Range<usize>,
    last_end: usize,
    depth: usize,
}

mod precedence {
    pub const OR: u8 = 1;
    pub const AND: u8 = 2;
    pub const NOT: u8 = 3;
    pub const IS: u8 = 4;
    pub const COMPARE: u8 = 5;
    pub const MEMBER: u8 = 6;
    pub const CONCAT: u8 = 7;
    pub const SUM: u8 = 8;
    pub const PRODUCT: u8 = 9;
    pub const SIGN: u8 = 10;
    pub const CAST: u8 = 11;
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Parsed<Token<'a>> {
        self.last_end = self.place.end;
        let mut rest = self.source[self.place.end..].trim_start();
        while rest.starts_with("--") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_start();
        }
        let (token, length) = scan(rest, self.token == Token::Symbol("."))?;
        let start = self.source.len() - rest.len();
        self.place = start..start + length;
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn sees(&self, expected: &str) -> bool {
        matches!(self.token, Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(expected))
    }

    fn eat(&mut self, expected: &str) -> Parsed<bool> {
        if self.sees(expected) { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, expected: &str) -> Parsed<()> {
        if self.eat(expected)? { Ok(()) } else { Err(self.unexpected(&format!("`{expected}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> String {
        match &self.source[self.place.clone()] {
            "" => format!("it ends where {wanted} should follow"),
            "==" => "write `=` for `==`".into(),
            "&&" => "write `AND` for `&&`".into(),
            "$" => "an expression needs no `${{ }}`: write the name itself, such as params.x".into(),
            found => format!("found `{found}` where {wanted} should be"),
        }
    }

    /// Parses for as long as operators bind tighter than `floor`.
    fn expression(&mut self, floor: u8) -> Parsed<Tree> {
        let depth = self.depth;
        self.descend()?;
        let mut left = self.operand()?;
        while let Some(strength) = self.infix_strength().filter(|strength| *strength > floor) {
            self.descend()?;
            left = self.infix(left, strength)?;
        }
        self.depth = depth;
        Ok(left)
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it chains or nests more than {MAX_DEPTH} operators; split it, or use IN"));
        }
        Ok(())
    }

    fn infix_strength(&self) -> Option<u8> {
        let (Token::Word(text) | Token::Symbol(text)) = self.token else { return None };
        Some(match text.to_ascii_lowercase().as_str() {
            "or" => precedence::OR,
            "and" => precedence::AND,
            "is" => precedence::IS,
            "=" | "!=" | "<>" | "<" | "<=" | ">" | ">=" => precedence::COMPARE,
            "not" | "in" | "between" | "like" | "ilike" => precedence::MEMBER,
            "||" => precedence::CONCAT,
            "+" | "-" => precedence::SUM,
            "*" | "/" | "%" => precedence::PRODUCT,
            "::" => precedence::CAST,
            _ => return None,
        })
    }

    fn infix(&mut self, left: Tree, strength: u8) -> Parsed<Tree> {
        if strength == precedence::MEMBER {
            let negated = self.eat("not")?;
            return Ok(self.membership(left)?.negated_if(negated));
        }
        let operator = self.source[self.place.clone()].to_ascii_lowercase();
        self.advance()?;
        let operation = match operator.as_str() {
            "is" => return self.test(left),
            "::" => return Ok(Tree::Apply(Operation::Cast(self.declared_type()?), vec![left])),
            "or" => Operation::Or,
            "and" => Operation::And,
            "||" => Operation::Concat,
            "+" => Operation::Arithmetic(Arithmetic::Add),
            "-" => Operation::Arithmetic(Arithmetic::Subtract),
            "*" => Operation::Arithmetic(Arithmetic::Multiply),
            "/" => Operation::Arithmetic(Arithmetic::Divide),
            "%" => Operation::Arithmetic(Arithmetic::Remainder),
            "=" => Operation::Compare(Comparison::Equal),
            "<" => Operation::Compare(Comparison::Less),
            "<=" => Operation::Compare(Comparison::LessOrEqual),
            ">" => Operation::Compare(Comparison::Greater),
            ">=" => Operation::Compare(Comparison::GreaterOrEqual),
            _ => Operation::Compare(Comparison::NotEqual),
        };
        Ok(Tree::Apply(operation, vec![left, self.expression(strength)?]))
    }

    /// What follows `IS`.
    fn test(&mut self, left: Tree) -> Parsed<Tree> {
        let negated = self.eat("not")?;
        if self.eat("null")? {
            return Ok(Tree::Apply(Operation::IsNull, vec![left]).negated_if(negated));
        }
        let distinct = self.eat("distinct")?;
        if distinct {
            self.expect("from")?;
        } else if !self.sees("true") && !self.sees("false") {
            return Err(self.unexpected("`NULL`"));
        }
        let right = self.expression(precedence::COMPARE)?;
        Ok(Tree::Apply(Operation::IsDistinct, vec![left, right]).negated_if(negated == distinct))
    }

    fn membership(&mut self, left: Tree) -> Parsed<Tree> {
        if self.eat("in")? {
            self.expect("(")?;
            if self.sees(")") {
                return Err(self.unexpected("a value"));
            }
            return Ok(Tree::Apply(Operation::In, std::iter::once(left).chain(self.arguments()?).collect()));
        }
        if self.eat("between")? {
            let low = self.expression(precedence::MEMBER)?;
            self.expect("AND")?;
            return Ok(Tree::Apply(Operation::Between, vec![left, low, self.expression(precedence::MEMBER)?]));
        }
        let ignore_case = self.eat("ilike")?;
        if !ignore_case && !self.eat("like")? {
            return Err(self.unexpected("`IN`, `BETWEEN` or `LIKE`"));
        }
        let pattern = self.expression(precedence::MEMBER)?;
        let escape = match self.eat("escape")?.then(|| self.advance()).transpose()? {
            None => Some('\\'),
            Some(Token::Text(text)) if text.chars().count() <= 1 => text.chars().next(),
            Some(_) => return Err("ESCAPE takes one character in quotes".into()),
        };
        Ok(Tree::Apply(Operation::Like { ignore_case, escape }, vec![left, pattern]))
    }

    /// What follows an opening bracket, up to and with the closing one.
    fn arguments(&mut self) -> Parsed<Vec<Tree>> {
        let mut arguments = Vec::new();
        while !self.eat(")")? {
            if !arguments.is_empty() && !self.eat(",")? {
                return Err(self.unexpected("`,` or `)`"));
            }
            arguments.push(self.expression(0)?);
        }
        Ok(arguments)
    }

    fn operand(&mut self) -> Parsed<Tree> {
        let start = self.place.start;
        let reserved = RESERVED.iter().any(|word| self.sees(word)) && !self.sees("not");
        let opens = ["(", "-", "+"].iter().any(|symbol| self.sees(symbol));
        if reserved || (matches!(self.token, Token::Symbol(_) | Token::End) && !opens) {
            return Err(self.unexpected("a value"));
        }
        match self.advance()? {
            Token::Text(text) => Ok(Tree::Literal(text.into())),
            Token::Number(digits) => number(digits),
            Token::QuotedName(name) => self.name(name, true, start),
            Token::Word(word) => self.word(word, start),
            Token::Symbol("(") => {
                let inner = self.expression(0)?;
                self.expect(")").map(|()| inner)
            }
            Token::Symbol("-") => Ok(Tree::Apply(Operation::Negate, vec![self.expression(precedence::SIGN)?])),
            _ => self.expression(precedence::SIGN),
        }
    }

    fn word(&mut self, word: &str, start: usize) -> Parsed<Tree> {
        let lower = word.to_ascii_lowercase();
        match (lower.as_str(), &self.token) {
            ("null", _) => Ok(Tree::Literal(Value::Null)),
            ("true" | "false", _) => Ok(Tree::Literal(Value::Bool(lower == "true"))),
            ("not", _) => Ok(self.expression(precedence::NOT)?.negated_if(true)),
            ("case", _) => self.case(),
            ("date" | "timestamp", Token::Text(text)) => {
                let declared: DeclaredType = lower.parse()?;
                let in_utc = Conventions::plain(Zone::utc());
                in_utc.parse(text, &declared).map_err(|error| error.to_string())?;
                Ok(Tree::Apply(Operation::Cast(declared), vec![self.operand()?]))
            }
            ("cast", Token::Symbol("(")) => {
                self.advance()?;
                let value = self.expression(0)?;
                self.expect("AS")?;
                let declared = self.declared_type()?;
                self.expect(")").map(|()| Tree::Apply(Operation::Cast(declared), vec![value]))
            }
            (_, Token::Symbol("(")) => {
                self.advance()?;
                if let Some(function) = AggregateFunction::named(&lower) {
                    return self.aggregate(function, &lower, start);
                }
                if let Some(name) = Name::called(&lower) {
                    return self.expect(")").map(|()| Tree::Name(name, start..self.last_end));
                }
                let function = functions::find(word)?;
                let arguments = self.arguments()?;
                function.check_arity(arguments.len()).map(|()| Tree::Apply(Operation::Call(function), arguments))
            }
            _ => self.name(word.into(), false, start),
        }
    }

    /// What follows an aggregate's opening bracket.
    fn aggregate(&mut self, mut function: AggregateFunction, name: &str, start: usize) -> Parsed<Tree> {
        match std::mem::replace(&mut self.grammar, Grammar::InsideAggregate) {
            Grammar::WithAggregates => {}
            Grammar::Plain => {
                let places = "`group.set`, and in the headers and footers of `text` and `xml`";
                return Err(format!("`{name}` is an aggregate, which can stand only in {places}"));
            }
            Grammar::InsideAggregate => return Err(format!("the aggregate `{name}` can't stand inside another")),
        }
        let is_count = function == AggregateFunction::Count;
        let is_field_called_distinct = self.source[self.place.end..].trim_start().starts_with([')', ',']);
        if !is_field_called_distinct && self.eat("distinct")? {
            function = if is_count {
                AggregateFunction::CountDistinct
            } else {
                return Err("only `count` takes DISTINCT".into());
            };
        }
        let wanted = match function {
            AggregateFunction::Count if self.eat("*")? => 0,
            AggregateFunction::StringAgg => 2,
            _ => 1,
        };
        let (mut operands, mut arguments) = (Vec::new(), Vec::new());
        for at in 0..wanted {
            if at > 0 && !self.eat(",")? {
                return Err(self.unexpected("`,` and the separator"));
            }
            let from = self.place.start;
            operands.push(self.expression(0)?);
            arguments.push(from..self.last_end);
        }
        self.expect(")")?;
        self.grammar = Grammar::WithAggregates;
        Ok(Tree::Aggregate(AggregateSyntax { function, whole: start..self.last_end, arguments }, operands))
    }

    fn name(&mut self, first: String, quoted: bool, start: usize) -> Parsed<Tree> {
        let mut parts = vec![first];
        while self.eat(".")? {
            parts.push(match &self.token {
                Token::Word(word) => word.to_string(),
                Token::QuotedName(name) => name.clone(),
                _ => return Err(self.unexpected("a name")),
            });
            self.advance()?;
        }
        Ok(Tree::Name(Name::from_parts(&parts, quoted)?, start..self.last_end))
    }

    fn case(&mut self) -> Parsed<Tree> {
        let mut operands = if self.sees("when") { Vec::new() } else { vec![self.expression(0)?] };
        let operation = if operands.is_empty() { Operation::Case } else { Operation::CaseOf };
        self.expect("WHEN")?;
        loop {
            operands.push(self.expression(0)?);
            self.expect("THEN")?;
            operands.push(self.expression(0)?);
            if !self.eat("when")? {
                break;
            }
        }
        operands.push(if self.eat("else")? { self.expression(0)? } else { Tree::Literal(Value::Null) });
        self.expect("END").map(|()| Tree::Apply(operation, operands))
    }

    /// A format such as `date(%d/%m/%Y)` isn't made of tokens, so it is taken from the source.
    fn declared_type(&mut self) -> Parsed<DeclaredType> {
        if !matches!(self.token, Token::Word(_)) {
            return Err(self.unexpected("a type"));
        }
        let rest = &self.source[self.place.end..];
        if rest.trim_start().starts_with('(') {
            self.place.end += rest.find(')').ok_or("a type's `(` is not closed")? + 1;
        }
        let declared = self.source[self.place.clone()].replace("('", "(").replace("')", ")").parse()?;
        self.advance().map(|_| declared)
    }
}

fn number(digits: &str) -> Parsed<Tree> {
    let exact = || Conventions::plain(Zone::default()).parse(digits, &Type::Decimal.into()).map(Value::into_owned);
    digits.parse().map(Value::Int).or_else(|_| exact()).map(Tree::Literal).map_err(|error| error.to_string())
}

/// The first token of the text, and its length. After a dot, digits are a name.
fn scan(text: &str, after_dot: bool) -> Parsed<(Token<'_>, usize)> {
    let run = |belongs: &dyn Fn(usize, char) -> bool| {
        text.char_indices().find(|&(at, c)| !belongs(at, c)).map_or(text.len(), |(at, _)| at)
    };
    let Some(first) = text.chars().next() else { return Ok((Token::End, 0)) };
    let digits = text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit());
    Ok(match first {
        '\'' => quoted(text, first).map(|(inner, length)| (Token::Text(inner), length))?,
        '"' => quoted(text, first).map(|(inner, length)| (Token::QuotedName(inner), length))?,
        _ if digits && !after_dot => {
            let signs_exponent = |at: usize, c: char| matches!(c, '+' | '-') && text[..at].ends_with(['e', 'E']);
            let length = run(&|at, c| c.is_alphanumeric() || c == '.' || signs_exponent(at, c));
            (Token::Number(&text[..length]), length)
        }
        _ if first.is_alphanumeric() || first == '_' => {
            let length = run(&|_, c| c.is_alphanumeric() || c == '_');
            (Token::Word(&text[..length]), length)
        }
        _ => {
            let pair = ["!=", "<>", "<=", ">=", "||", "::", "==", "&&"].iter().any(|pair| text.starts_with(pair));
            let length = if pair { 2 } else { first.len_utf8() };
            (Token::Symbol(&text[..length]), length)
        }
    })
}

/// A doubled quote stands for one.
fn quoted(text: &str, quote: char) -> Parsed<(String, usize)> {
    let (mut inner, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote).ok_or_else(|| format!("a {quote} quote is not closed"))?;
        inner += part;
        let Some(more) = after.strip_prefix(quote) else { return Ok((inner, text.len() - after.len())) };
        inner.push(quote);
        rest = more;
    }
}
