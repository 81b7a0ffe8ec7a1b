use super::*;

fn rule(fields: &str) -> CallerRule {
    parse(&format!("callers: [{{{fields}}}]")).unwrap().remove(0)
}

#[test]
fn a_name_matches_a_certificate_that_has_all_its_parts() {
    let identity = r"O=Caf\xc3\xa9\, Inc,CN=chess,DNS:mm.example.com,URI:spiffe://a/b?c=d";
    let cases = [
        (identity, true),
        ("CN=chess", true),
        ("/CN=chess", true),
        (r"cn = chess, O = Café\, Inc", true),
        ("chess", true),
        ("dns:MM.example.com", true),
        ("MM.example.com", true),
        ("spiffe://a/b?c=d", true),
        ("CN=Chess", false),
        ("CN=ches", false),
        ("O=chess", false),
        ("CN=chess,O=Other", false),
        ("/O=Café, Inc/CN=chess", true),
        ("subject=CN = chess", true),
        ("example.com", false),
    ];
    for (name, want) in cases {
        assert_eq!(rule(&format!("name: '{name}', namespaces: []")).matches(identity, &[]), want, "{name}");
    }
    let chess = rule("name: CN=chess, namespaces: []");
    assert!(!chess.matches(r"O=x\,CN=chess", &[]), "a comma within a value begins no part");
    assert!(chess.matches(r"O=x\\,CN=chess", &[]));

    for name in ["O=Bob''s,emailAddress=b@c", r"O=Bob\''s"] {
        assert!(
            rule(&format!("name: '{name}', namespaces: []")).matches(r"O=Bob\'s,Email=b@c", &[]),
            "{name}"
        );
    }

    let pinned = rule(&format!("name: chess, namespaces: [], issuer: '{}'", ["Ab"; 32].join(":")));
    assert_eq!([[0xab; 32], [0xac; 32]].map(|issuer| pinned.matches(identity, &issuer)), [true, false]);
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let clean = parse(
        "callers:\n- name: a\n  namespaces: [racing, 'no']\n  rate: 5\n- name: b\n  namespaces: ['*']\n",
    )
    .unwrap();
    let saved = "\u{feff}---\r\n---\r\ncallers:\r\n- name: ' a'\r\n  namespaces: [Racing, no]\r\n  rate: '5'\r\n\
                 - name: b\r\n  namespaces: '*'\r\n  rate:\r\n---\r\n";
    assert_eq!(parse(saved).unwrap(), clean);
    let allowed = |rule: &CallerRule| ["racing", "chess", ""].map(|namespace| rule.allows(namespace));
    assert_eq!([allowed(&clean[0]), allowed(&clean[1])], [[true, false, false], [true; 3]]);
    assert_eq!(parse("callers: []"), Ok(Vec::new()));
}

#[test]
fn a_mistake_is_named() {
    let many = format!("callers: [{}]", "{name: a, namespaces: []},".repeat(MAX_CALLERS + 1));
    let cases = [
        ("", "the list `callers`"),
        ("callers:", "callers: invalid type"),
        ("callers: []\n---\ncallers: []", "one document"),
        ("callers: [{name: a}]", "missing field `namespaces`"),
        ("callers: [{name: a, namespace: b}]", "unknown field `namespace`"),
        ("callers: [{name: '*', namespaces: b}]", "callers[0].name"),
        ("callers: [{name: a, namespaces: 'b, c'}]", "callers[0].namespaces"),
        ("callers: [{name: a, namespaces: [b-*]}]", "callers[0].namespaces"),
        ("callers: [{name: a, namespaces: b, rate: 0}]", "callers[0].rate"),
        ("callers: [{name: a, namespaces: b, rate: 5/s}]", "callers[0].rate"),
        ("callers: [{name: a, namespaces: b, issuer: CN=ca}]", "callers[0].issuer"),
        ("callers: [{name: a, namespaces: b}, {name: a, namespaces: c}]", "callers[1].name"),
        ("callers: [{name: a, namespaces: b, issuer: ''}]", "callers[0].issuer"),
        ("callers: [{name: a, namespaces: b, issuer: null}]", "callers[0].issuer"),
        ("callers: [{name: 'O=Studio, Inc.', namespaces: b}]", "callers[0].name"),
        ("callers: [{name: 'CN=a,', namespaces: b}]", "callers[0].name"),
        (&many, "more than 256"),
    ];
    for (text, want) in cases {
        let error = parse(text).unwrap_err();
        assert!(error.contains(want), "{text:.60}: {error}");
    }
}
