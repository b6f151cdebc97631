//! Reads the clauses of Spark's `ALTER TABLE`. Errors are the cause alone.

use serde_json::{Value as Json, json};
use sqlparser::{
    dialect::GenericDialect,
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use crate::spec::{schema::Primitive, transform::Transform};

const DEEPEST_TYPE: usize = 32;
const CLAUSES: &str = "a change starts with ADD COLUMN, DROP COLUMN, RENAME COLUMN, ALTER COLUMN, ADD PARTITION FIELD, DROP PARTITION FIELD, \
                       REPLACE PARTITION FIELD, WRITE ORDERED BY, WRITE UNORDERED, SET IDENTIFIER FIELDS, \
                       DROP IDENTIFIER FIELDS, SET TBLPROPERTIES or UNSET TBLPROPERTIES";

/// A column by its names from the top.
pub(super) type Path = Vec<String>;

pub(super) enum Change {
    /// The type's nested fields have no ids yet.
    Add {
        path: Path,
        kind: Json,
        required: bool,
        default: Option<String>,
        doc: Option<String>,
        place: Option<Place>,
    },
    Drop(Path),
    Rename(Path, String),
    Widen(Path, Json),
    Require(Path, bool),
    Comment(Path, String),
    Move(Path, Place),
    Identify(Vec<Path>),
    Unidentify(Vec<Path>),
    AddPartitionField(Term),
    DropPartitionField(Term),
    /// Blank means unsorted.
    Sort(String),
    /// `None` unsets it.
    Property(String, Option<String>),
}

pub(super) enum Place {
    First,
    After(String),
}

/// Like `bucket(16, id) AS shard`.
pub(super) struct Term {
    pub(super) path: Path,
    pub(super) transform: Transform,
    pub(super) name: Option<String>,
}

struct Cursor<'a> {
    text: &'a str,
    /// Last first.
    tokens: Vec<TokenWithSpan>,
}

/// One clause, or several between semicolons.
pub(super) fn changes(text: &str) -> Result<Vec<Change>, String> {
    let (mut cursor, mut all) = (Cursor::new(text)?, Vec::new());
    while !cursor.tokens.is_empty() {
        all.extend(cursor.clause()?);
        if !cursor.take(&Token::SemiColon) && !cursor.tokens.is_empty() {
            return Err(cursor.expected("the end"));
        }
    }
    Ok(all)
}

/// Like `day(ts), region`.
pub(super) fn terms(text: &str) -> Result<Vec<Term>, String> {
    let mut cursor = Cursor::new(text)?;
    let terms = if cursor.tokens.is_empty() { Vec::new() } else { cursor.list(Cursor::term)? };
    if cursor.tokens.is_empty() { Ok(terms) } else { Err(cursor.expected("a comma")) }
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Result<Self, String> {
        if text.contains(['‘', '’', '“', '”']) && !text.contains('\'') {
            return Err("it has curly quotes; text goes in straight ones, like 'eu'".to_owned());
        }
        let all = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|error| error.message)?;
        let split = all.into_iter().rev().flat_map(|next| match next.token {
            Token::Whitespace(_) | Token::Char('\u{feff}') => Vec::new(),
            Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, next.span); 2],
            _ => vec![next],
        });
        Ok(Self { text, tokens: split.collect() })
    }

    fn clause(&mut self) -> Result<Vec<Change>, String> {
        if self.words("ALTER TABLE") {
            self.path()?;
        }
        Ok(if self.words("ADD PARTITION FIELD") {
            vec![Change::AddPartitionField(self.term()?)]
        } else if self.words("DROP PARTITION FIELD") {
            vec![Change::DropPartitionField(self.term()?)]
        } else if self.words("REPLACE PARTITION FIELD") {
            let old = self.term()?;
            self.expect_words("WITH")?;
            vec![Change::DropPartitionField(old), Change::AddPartitionField(self.term()?)]
        } else if self.words("ADD COLUMN") || self.words("ADD COLUMNS") {
            self.list(Self::new_column)?
        } else if self.words("DROP COLUMN") || self.words("DROP COLUMNS") {
            self.list(|cursor| cursor.path().map(Change::Drop))?
        } else if self.words("RENAME COLUMN") {
            let path = self.path()?;
            self.expect_words("TO")?;
            vec![Change::Rename(path, self.name()?)]
        } else if self.words("ALTER COLUMN") {
            self.alteration()?
        } else if self.words("SET IDENTIFIER FIELDS") {
            vec![Change::Identify(self.list(Self::path)?)]
        } else if self.words("DROP IDENTIFIER FIELDS") {
            let names_none = self.tokens.last().is_none_or(|next| next.token == Token::SemiColon);
            vec![if names_none { Change::Identify(Vec::new()) } else { Change::Unidentify(self.list(Self::path)?) }]
        } else if self.words("WRITE ORDERED BY") {
            vec![Change::Sort(self.rest_of_clause()?)]
        } else if self.words("WRITE UNORDERED") {
            vec![Change::Sort(String::new())]
        } else if self.words("SET TBLPROPERTIES") {
            self.list(|cursor| {
                let key = cursor.key()?;
                cursor.take(&Token::Eq);
                Ok(Change::Property(key, Some(cursor.literal()?)))
            })?
        } else if self.words("UNSET TBLPROPERTIES") {
            self.words("IF EXISTS");
            self.list(|cursor| Ok(Change::Property(cursor.key()?, None)))?
        } else {
            return Err(CLAUSES.to_owned());
        })
    }

    fn new_column(&mut self) -> Result<Change, String> {
        let (path, kind) = (self.path()?, self.kind(0)?);
        let (mut required, mut default, mut doc, mut place) = (false, None, None, None);
        loop {
            if self.words("NOT NULL") {
                required = true;
            } else if self.words("DEFAULT") {
                default = (!self.words("NULL")).then(|| self.literal()).transpose()?;
            } else if self.words("COMMENT") {
                doc = Some(self.literal()?);
            } else if let Some(chosen) = self.place()? {
                place = Some(chosen);
            } else {
                return Ok(Change::Add { path, kind, required, default, doc, place });
            }
        }
    }

    fn alteration(&mut self) -> Result<Vec<Change>, String> {
        let (path, mut changes) = (self.path()?, Vec::new());
        loop {
            changes.push(if self.words("TYPE") || self.words("SET DATA TYPE") {
                Change::Widen(path.clone(), self.kind(0)?)
            } else if self.words("DROP NOT NULL") {
                Change::Require(path.clone(), false)
            } else if self.words("SET NOT NULL") {
                Change::Require(path.clone(), true)
            } else if self.words("COMMENT") {
                Change::Comment(path.clone(), self.literal()?)
            } else if let Some(place) = self.place()? {
                Change::Move(path.clone(), place)
            } else if changes.is_empty() {
                return Err(self.expected("TYPE, DROP NOT NULL, COMMENT, FIRST or AFTER"));
            } else {
                return Ok(changes);
            });
        }
    }

    fn place(&mut self) -> Result<Option<Place>, String> {
        if self.words("AFTER") {
            self.name().map(|name| Some(Place::After(name)))
        } else {
            Ok(self.words("FIRST").then_some(Place::First))
        }
    }

    /// In Iceberg's words or Spark's. A bare `timestamp` is Iceberg's, without a zone.
    fn kind(&mut self, depth: usize) -> Result<Json, String> {
        if depth > DEEPEST_TYPE {
            return Err(format!("the type is nested over {DEEPEST_TYPE} levels deep"));
        }
        let name = self.name().map_err(|_| self.expected("a type"))?.to_lowercase();
        if matches!(name.as_str(), "struct" | "list" | "array" | "map") {
            self.expect(&Token::Lt)?;
            let nested = match name.as_str() {
                "struct" => {
                    let field = |cursor: &mut Self| {
                        let name = cursor.name()?;
                        cursor.take(&Token::Colon);
                        Ok(
                            json!({"id": 0, "name": name, "type": cursor.kind(depth + 1)?, "required": cursor.words("NOT NULL")}),
                        )
                    };
                    json!({"type": "struct", "fields": self.list(field)?})
                }
                "map" => {
                    let key = self.kind(depth + 1)?;
                    self.expect(&Token::Comma)?;
                    json!({"type": "map", "key-id": 0, "key": key, "value-id": 0, "value": self.kind(depth + 1)?, "value-required": false})
                }
                _ => {
                    json!({"type": "list", "element-id": 0, "element": self.kind(depth + 1)?, "element-required": false})
                }
            };
            return self.expect(&Token::Gt).map(|()| nested);
        }
        let mut sizes = Vec::new();
        if let Some(close) = [(Token::LParen, Token::RParen), (Token::LBracket, Token::RBracket)]
            .into_iter()
            .find_map(|(open, close)| self.take(&open).then_some(close))
        {
            sizes = self.list(Self::literal)?;
            self.expect(&close)?;
        }
        let spelt = match (name.as_str(), sizes.as_slice()) {
            ("integer" | "smallint" | "tinyint", []) => "int".to_owned(),
            ("bigint", []) => "long".to_owned(),
            ("real", []) => "float".to_owned(),
            ("bool", []) => "boolean".to_owned(),
            ("varchar" | "char" | "text", _) => "string".to_owned(),
            ("timestamp_ntz", []) => "timestamp".to_owned(),
            ("timestamp_ltz", []) => "timestamptz".to_owned(),
            ("decimal" | "numeric", [precision]) => format!("decimal({precision},0)"),
            ("decimal" | "numeric", [precision, scale]) => format!("decimal({precision},{scale})"),
            ("fixed", [length]) => format!("fixed[{length}]"),
            (_, []) => name,
            _ => format!("{name}({})", sizes.join(",")),
        };
        match Primitive::named(&spelt) {
            Primitive::Opaque(_) if spelt != "variant" => Err(format!(
                "{spelt} is not a type; those are boolean, int, long, float, double, decimal(P, S) with P up to 38, date, time, timestamp, \
                 timestamptz, string, uuid, fixed(L), binary, struct<…>, list<…> and map<…>"
            )),
            kind => Ok(kind.to_string().into()),
        }
    }

    fn term(&mut self) -> Result<Term, String> {
        let (mut path, mut transform) = (self.path()?, Transform::Identity);
        if self.take(&Token::LParen) {
            let function = path.join(".").to_lowercase();
            let is_number =
                |cursor: &Self| matches!(cursor.tokens.last(), Some(TokenWithSpan { token: Token::Number(..), .. }));
            let mut size = is_number(self)
                .then(|| self.literal().and_then(|size| self.expect(&Token::Comma).map(|()| size)))
                .transpose()?;
            path = self.path()?;
            if size.is_none() && self.take(&Token::Comma) {
                size = Some(self.literal()?);
            }
            self.expect(&Token::RParen)?;
            let singular = function.strip_suffix('s').unwrap_or(&function);
            transform = size.map_or(singular.to_owned(), |size| format!("{function}[{size}]")).into();
            if matches!(transform, Transform::Unknown(_) | Transform::Void) {
                return Err(format!(
                    "{transform} is not a transform; those are year(c), month(c), day(c), hour(c), bucket(N, c) and truncate(W, c)"
                ));
            }
        }
        Ok(Term { path, transform, name: self.words("AS").then(|| self.name()).transpose()? })
    }

    /// Items between commas, in parentheses or not.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let is_wrapped = self.take(&Token::LParen);
        let mut items = vec![item(self)?];
        while self.take(&Token::Comma) {
            items.push(item(self)?);
        }
        if is_wrapped { self.expect(&Token::RParen).map(|()| items) } else { Ok(items) }
    }

    fn path(&mut self) -> Result<Path, String> {
        let mut path = vec![self.name()?];
        while self.take(&Token::Period) {
            path.push(self.name()?);
        }
        Ok(path)
    }

    fn name(&mut self) -> Result<String, String> {
        match self.tokens.pop_if(|next| matches!(&next.token, Token::Word(word) if !word.value.is_empty())) {
            Some(TokenWithSpan { token: Token::Word(word), .. }) => Ok(word.value),
            _ => Err(self.expected("a name")),
        }
    }

    fn key(&mut self) -> Result<String, String> {
        match self.tokens.last().map(|next| &next.token) {
            Some(Token::Word(word)) if word.quote_style.is_none() => {
                Err(format!("a property's name goes in single quotes, like '{}…'", word.value))
            }
            _ => self.literal(),
        }
    }

    fn literal(&mut self) -> Result<String, String> {
        let sign = if self.take(&Token::Minus) { "-" } else { "" };
        let is_typed =
            matches!(self.tokens.iter().rev().nth(1), Some(TokenWithSpan { token: Token::SingleQuotedString(_), .. }));
        let _ = is_typed && (self.words("DATE") || self.words("TIME") || self.words("TIMESTAMP"));
        let text = match self.tokens.last().map(|next| &next.token) {
            Some(Token::SingleQuotedString(text) | Token::HexStringLiteral(text) | Token::Number(text, _)) => {
                text.clone()
            }
            Some(Token::Word(word)) if word.quote_style.is_some() => word.value.clone(),
            Some(Token::Word(word)) if ["true", "false"].contains(&word.value.to_lowercase().as_str()) => {
                word.value.to_lowercase()
            }
            _ => return Err(self.expected("a number, or text in single quotes")),
        };
        self.tokens.pop();
        Ok(format!("{sign}{text}"))
    }

    /// The text up to the next semicolon, as it was written.
    fn rest_of_clause(&mut self) -> Result<String, String> {
        let offset = |next: Option<&TokenWithSpan>| {
            let Some(start) = next.map(|next| next.span.start) else { return self.text.chars().count() };
            self.text.split('\n').take(start.line as usize - 1).map(|line| line.chars().count() + 1).sum::<usize>()
                + start.column as usize
                - 1
        };
        let length = self.tokens.iter().rposition(|next| next.token == Token::SemiColon).map_or(0, |end| end + 1);
        let (from, to) = (offset(self.tokens.last()), offset(self.tokens[..length].last()));
        if from == to {
            return Err(self.expected("a column"));
        }
        self.tokens.truncate(length);
        let text: String = self.text.chars().take(to).skip(from).collect();
        Ok(text.trim().strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(&text).to_owned())
    }

    /// Takes these keywords, all or none.
    fn words(&mut self, words: &str) -> bool {
        let count = words.split(' ').count();
        let is = |(word, next): (&str, &TokenWithSpan)| matches!(&next.token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word));
        let found = self.tokens.len() >= count && words.split(' ').zip(self.tokens.iter().rev()).all(is);
        self.tokens.truncate(self.tokens.len() - if found { count } else { 0 });
        found
    }

    fn take(&mut self, token: &Token) -> bool {
        self.tokens.pop_if(|next| next.token == *token).is_some()
    }

    fn expect(&mut self, token: &Token) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&token.to_string())) }
    }

    fn expect_words(&mut self, words: &str) -> Result<(), String> {
        if self.words(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    fn expected(&self, what: &str) -> String {
        format!(
            "expected {what}, but {}",
            self.tokens.last().map_or("it ends".to_owned(), |next| format!("found {}", next.token))
        )
    }
}
