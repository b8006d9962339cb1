//! The `Link` header of RFC 8288.

/// The target of the link whose relation is `next`.
pub(super) fn next_link(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let (mut parameters, mut is_next) = (after, None);
        while let Some(more) = parameters.trim_start().strip_prefix(';') {
            let (parameter, following) = more.split_at(end_of_parameter(more));
            let relations = parameter.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"));
            let has_next = |list: &str| list.split([' ', '"', '\'']).any(|word| word.eq_ignore_ascii_case("next"));
            is_next = is_next.or(relations.map(|(_, list)| has_next(list)));
            parameters = following;
        }
        if is_next == Some(true) {
            return Some(target);
        }
        rest = parameters;
    }
}

/// At the first `;` or `,` outside quotes.
fn end_of_parameter(text: &str) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends = |c: char| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ => return !is_quoted && matches!(c, ';' | ','),
        }
        false
    };
    text.find(ends).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        for (header, next) in [
            (r#"</1>; rel="first", </a,b;c>; rel="next""#, Some("/a,b;c")),
            (r#"</1>;title="x, </2>; rel=next \" ; y";rel=prev,</3> ; REL = Next"#, Some("/3")),
            (r#"</2>; type="a/b"; rel="last next""#, Some("/2")),
            (r#"</2>; rel="next-archive"; title=next, </3>; rel=prev; rel=next"#, None),
            ("", None),
        ] {
            assert_eq!(next_link(header), next, "{header}");
        }
    }
}
