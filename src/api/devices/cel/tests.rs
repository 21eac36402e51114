use super::meter::LIMIT;
use super::*;

/// In the tables, each line is a selector, and `$A` and `$C` are the GPU's attributes and capacity.
const TRUE: &str = r#"
device.driver == 'gpu.nvidia.com' && $A.type == 'gpu' && $A.ecc && $A.cores > 100 && !device.allowMultipleAllocations
$A['productName'].lowerAscii().matches('^.*h100.*$') && $A.productName.contains('80GB')
$C.memory.compareTo(quantity('40Gi')) >= 0 && $C.memory == quantity('81920Mi') && $C.memory.asInteger() == 85899345920
$A.cudaComputeCapability.isGreaterThan(semver('8.9.0')) && $A.cudaComputeCapability.major() == 9
device.attributes['resource.kubernetes.io'].pcieRoot in ['pci0000:00', 'pci0000:80']
has($A.uuid) && !has($A.profile) && 'uuid' in $A && !('profile' in $A) && size($A) == 6
size(device.attributes['other.io']) == 0 && !has(device.capacity['other.io'].memory)
'gpu.nvidia.com' in device.attributes && !('other.io' in device.attributes) && size(device.attributes) == 2
device.attributes[?'other.io'].hasValue() && device.attributes['other.io'] == {} && device == device
device.attributes.exists(domain, 'pcieRoot' in device.attributes[domain])
$A.?profile.orValue('none') == 'none' && $A[?'type'].value() == 'gpu' && $A.?profile.or($A.?type).hasValue()
$A.?type.orValue($A.profile) == 'gpu' && $A.?type.optMap(t, t + '!') == optional.of('gpu!')
!$A.?profile.optFlatMap(p, optional.of(p)).hasValue() && [?$A.?profile].size() == 0
($A.profile == '1g' || true) && (true || $A.profile == '1g') && !($A.profile == '1g' && false)
cel.bind(gpu, $A, gpu.type == 'gpu' && cel.bind(gpu, $C, has(gpu.memory)))
cel.bind(profile, $A.profile, !has($A.profile) || profile == '1g')
cel.bind(device, device.driver, device.endsWith('.com')) && ['x'].all(device, device == 'x')
[0, 1].exists(n, 1 / n == 1) && [1, 2].exists_one(n, n > 1) && [1, 2].map(n, n * 2).filter(n, n > 2) == [4]
$A.exists(name, value, name == 'cores' && value == 132) && [5, 6].all(i, n, n == i + 5)
[5, 6].existsOne(i, n, i == 1) && [5, 6].transformList(i, n, i > 0, n + i) == [7] && ![0, 2].all(i, n, 1 / n == 1)
{'a': 1}.transformMap(k, v, v + 1) == {'a': 2} && {'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'}
quantity('1n').isLessThan(quantity('2n')) && quantity('1k').add(1).sub(quantity('1')) == quantity('1e3')
sign(quantity('-5m')) == -1 && quantity('1500m').asApproximateFloat() == 1.5 && quantity('9Ei') == quantity('8Ei')
quantity('1k').isInteger() && quantity('1.5k').isInteger() && !quantity('1000m').isInteger()
!quantity('1.5Gi').isInteger() && !quantity('100E').isInteger() && quantity('99Ti').isInteger()
isQuantity('.5') && isQuantity('+1.') && !['', ' 1', '1GB', '1K', '1.2.3', '1e', '--1'].exists(q, isQuantity(q))
semver('1.2.3+a') == semver('1.2.3+b') && semver('1.2.3').minor() == 2 && semver('1.2.3').patch() == 3
semver('1.0.0-2').isLessThan(semver('1.0.0-10')) && semver('1.0.0-10').isLessThan(semver('1.0.0-a'))
semver('1.0.0-a').compareTo(semver('1.0.0-a.1')) == -1 && semver('1.0.0').compareTo(semver('1.0.0-z')) == 1
semver('v01.2', true) == semver('1.2.0') && isSemver('1.0.00-rc', true) && !isSemver('1.0-rc', true)
!['1.2', 'v1.2.3', '01.2.3', '1.2.3-', '1.2.3-01', '1.2.3+', '1.2.3.4', '1.2.3-a_b'].exists(v, isSemver(v))
$A.cudaComputeCapability != '9.0.0' && !($A.type == semver('9.0.0')) && $A.cores == 132.0 && $A.cores < 132.5
$A.productName.split(' ')[1].substring(1) == '100' && ['a', 'b'].join('-').replace('-', '').upperAscii() == 'AB'
'héé'.size() == 3 && 'héé'.lastIndexOf('é') == 2 && 'héé'.charAt(1) == 'é' && ' a '.trim().indexOf('a') == 0
$A.productName.find('[0-9]+GB') == '80GB' && 'a'.find('b') == '' && matches('Gpu', '(?i)^GPU$')
'1 22 333'.findAll('\\d+') == ['1', '22', '333'] && '1 22'.findAll('\\d+', 1) == ['1'] && 'a'.findAll('a', 0) == []
'X® 9'.matches('^X. [[:digit:]]$') && 'é€a'.findAll('\\W') == ['é', '€'] && 'ab'.findAll('x*').size() == 3
'GPU-0123abcd-0123'.matches('^GPU-[0-9a-f]{8}-\\w{4}$') && 'gpu'.matches('^' + $A.type)
[1, 2, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3 && [3, 1].min() == 1 && ['a', 'b'].max() == 'b'
[7, 8, 7].indexOf(7) == 0 && [7, 8, 7].lastIndexOf(7) == 2 && [7].indexOf(9) == -1 && [7].first().value() == 7
[3, 1, 3].distinct().sort().reverse() == [3, 1] && [[1], [2]].flatten().slice(0, 1) == [1]
lists.range(3).sortBy(n, -n) == [2, 1, 0] && $A.type.includes('gpu') && [1, 2].includes(2)
sets.contains([1, 2], [1]) && sets.intersects([1], [1, 2]) && !sets.equivalent([1], [2])
cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').family() == 6 && !isIP('10.1')
type($A.cores) == int && string($A.cores) == '132' && int('7') == 7 && type($C.memory) == type(quantity('1'))
string(1.5) == '1.5' && string(1234567.0) == '1.234567e+06' && string(-1.0 / 0.0) == '-Inf' && bool('T')
'abc'.indexOf('a', 3) == -1 && 'aba'.lastIndexOf('a', 1) == 0 && {'a-b': 1, 'a-b': 2}.`a-b` == 2
lists.range(100).all(a, lists.range(100).all(b, a + b >= 0))
"#;

/// A selector, `=>`, and its error.
const FAILED: &str = r#"
$A.profile == '1g' => no such key: profile
device.attributes['other.io'].type == 'gpu' || false => no such key: type
cel.bind(profile, $A.profile, profile == '1g') => no such key: profile
$A.?profile.orValue($A.model) == '1g' => no such key: model
$A.cores => the result is of type int, not a boolean
$A.cudaComputeCapability == '9.0.0' => == does not apply to kubernetes.Semver, string
$A.cores.isLessThan(semver('1.0.0')) => isLessThan does not apply to int, kubernetes.Semver
$C.memory > quantity('1') => > does not apply to kubernetes.Quantity, kubernetes.Quantity
quantity('1GB') == $C.memory => 1GB is not a quantity
semver('9.0') == $A.cudaComputeCapability => 9.0 is not a semver
quantity('1m').asInteger() == 0 => the quantity is no integer
9223372036854775807 + $A.cores > 0 => integer overflow
-9223372036854775808 / -1 > 0 => integer overflow
$A.cores % 0 == 0 => division by zero
[1][$A.cores] == 1 => index out of range
[1].filter(n, n > 1).min() == 1 => min of an empty list
'a'.substring(2) == '' => invalid argument to substring
gpu.type == 'gpu' => unknown variable gpu
device.driver == => syntax error at line 1, column 17
"#;

/// A selector, `=>`, and what it needs.
const UNSUPPORTED: &str = r#"
true || isURL('https://a.example') => isURL
true || format.dns1123Label().validate('a').hasValue() => format.dns1123Label
true || '%d'.format([1]) == '1' => format
true || duration('1s') < duration('2s') => duration
true || 'a'.matches('\\pL') => this form of regular expression
true || 'a'.matches('[a&&b]') => this form of regular expression
'a'.matches('\\p' + 'L') || true => this form of regular expression
"#;

const TOO_COSTLY: &str = r#"
lists.range(9223372036854775807).size() > 0
lists.range(1000).all(a, lists.range(1000).all(b, true))
cel.bind(all, lists.range(5000), all.all(n, all == all))
lists.range(20000).distinct().size() > 0
cel.bind(all, lists.range(20000), sets.contains(all, all))
cel.bind(s, lists.range(9000).map(n, 'aaaaaaaa').join(), s.replace('', s) == '')
cel.bind(s, lists.range(9000).map(n, 'aaaaaaaa').join(), s.split('').join(s) == '')
cel.bind(s, lists.range(9000).map(n, 'aaaaaaaa').join(), s.indexOf(s + 'b') == 0)
lists.range(900).map(n, 'aaaaaaaa').join().findAll('.*b|a').size() > 0
lists.range(1000).all(n, !'a'.matches(string(n)))
'a'.matches('((a{1000}){1000}){1000}')
"#;

fn attributes(uuid: usize) -> Vec<(Name, Attribute)> {
    let text = |text: &str| Attribute::String(text.into());
    vec![
        ("gpu.nvidia.com/cores".into(), Attribute::Int(132)),
        ("gpu.nvidia.com/cudaComputeCapability".into(), Attribute::Version("9.0.0".into())),
        ("gpu.nvidia.com/ecc".into(), Attribute::Bool(true)),
        ("gpu.nvidia.com/productName".into(), text("NVIDIA H100 80GB HBM3")),
        ("gpu.nvidia.com/type".into(), text("gpu")),
        ("gpu.nvidia.com/uuid".into(), text(&format!("GPU-{uuid}"))),
        ("resource.kubernetes.io/pcieRoot".into(), text("pci0000:00")),
    ]
}

fn compile(text: &str) -> Result<CelSelector, SelectorError> {
    let text = text.replace("$A", "device.attributes['gpu.nvidia.com']");
    CelSelector::compile(&text.replace("$C", "device.capacity['gpu.nvidia.com']"))
}

fn try_gpu(selector: &mut CelSelector, uuid: usize) -> (Result<bool, SelectorError>, u64) {
    let capacity = &[("gpu.nvidia.com/memory".into(), 1000 * (80 << 30))];
    let gpu = DeviceView { driver: "gpu.nvidia.com", attributes: &attributes(uuid), capacity, allows_multiple: false };
    let mut spent = 0;
    let result = selector.matches(&gpu, &mut spent);
    assert!((1..LIMIT + 100).contains(&spent));
    (result, spent)
}

fn evaluate(text: &str) -> Result<bool, SelectorError> {
    try_gpu(&mut compile(text)?, 0).0
}

fn nested(before: &str, core: &str, after: &str, depth: usize) -> String {
    format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
}

#[test]
fn selectors_give_what_kube_scheduler_gives() {
    for text in TRUE.trim().lines() {
        assert_eq!(evaluate(text), Ok(true), "{text}");
        assert_eq!(evaluate(&format!("!({text})")), Ok(false), "{text}");
    }
}

#[test]
fn an_error_says_what_is_wrong_or_missing() {
    for (table, error) in [(FAILED, SelectorError::Failed as fn(_) -> _), (UNSUPPORTED, SelectorError::Unsupported)] {
        for (text, clause) in table.trim().lines().map(|line| line.split_once(" => ").unwrap()) {
            assert_eq!(evaluate(text), Err(error(clause.to_owned())), "{text}");
        }
    }
    let long = evaluate(&format!("$A['{}']", "é".repeat(4000)));
    assert!(matches!(long, Err(SelectorError::Failed(clause)) if clause.len() <= 200));
}

#[test]
fn nothing_absorbs_the_cost_limit() {
    let doubled = |seed: &str, step: &str| {
        format!("cel.bind(x, {seed}, {})", nested(&format!("cel.bind(x, {step}, "), "size(x) > 0", ")", 15))
    };
    let built = [doubled("'ab'", "x + x + x + x"), doubled("[1]", "[x, x, x, x]"), doubled("[1]", "[[[x]]]")];
    for text in TOO_COSTLY.trim().lines().chain(built.iter().map(String::as_str)) {
        for text in [format!("{text} || true"), format!("cel.bind(unused, {text}, true)")] {
            assert_eq!(evaluate(&text), Err(SelectorError::TooCostly), "{text}");
        }
    }
}

#[test]
fn no_nesting_overflows_the_stack() {
    let forms = [
        ("[", "]"),
        ("{1:", "}"),
        ("dyn(", ")"),
        ("!(", ")"),
        ("1+", ""),
        ("", ".a"),
        ("", "[0]"),
        ("", ".size()"),
        ("true&&true?1:", ""),
        ("[1].map(x,", ")"),
        ("[1].all(i,x,", ")"),
        ("cel.bind(x,", ",x)"),
        ("optional.none().orValue(", ")"),
    ];
    for (before, after) in forms {
        for depth in 1..50 {
            assert_ne!(evaluate(&nested(before, "device", after, depth)), Ok(true));
        }
        let deepest = nested(before, "device", after, 10_000 / (before.len() + after.len()));
        assert_eq!(evaluate(&deepest), Err(SelectorError::Unsupported(syntax::TOO_DEEP.to_owned())), "{before}{after}");
    }
}

#[test]
fn a_flat_selector_may_fill_10_kib() {
    let uuids = |count| (0..count).rev().map(|n| format!("$A.uuid == 'GPU-{n}'")).collect::<Vec<_>>().join(" || ");
    assert_eq!(evaluate(&uuids(170)), Ok(true));
    assert_eq!(evaluate(&uuids(200)), Err(SelectorError::Failed("the expression is longer than 10 KiB".to_owned())));
}

#[test]
fn maps_are_walked_in_the_order_of_their_keys() {
    assert_eq!(evaluate("{'d': 1, 'b': 1, 'e': 1, 'a': 1, 'c': 1}.map(key, key).join() == 'abcde'"), Ok(true));
    assert_eq!(evaluate("$A.transformList(name, value, name).isSorted()"), Ok(true));
}

#[test]
fn devices_that_differ_only_in_what_is_not_read_share_a_result() {
    for text in ["$A.type == 'gpu'", "cel.bind(gpu, $A, gpu.?ecc.orValue(false))", "'type' in $A && size($C) == 1"] {
        let mut selector = compile(text).unwrap();
        let (first, second) = (try_gpu(&mut selector, 0), try_gpu(&mut selector, 1));
        assert_eq!((first.0, second.0, selector.memo.len()), (Ok(true), Ok(true), 1), "{text}");
        assert!(second.1 < first.1);
    }
}

#[test]
fn devices_that_differ_in_what_is_read_do_not() {
    for text in [
        "$A.uuid == 'GPU-7'",
        "$A['uu' + 'id'] == 'GPU-7'",
        "device.attributes[device.driver].uuid == 'GPU-7'",
        "cel.bind(d, device, [d].exists(d, d.attributes['gpu.nvidia.com'].uuid == 'GPU-7'))",
        "cel.bind(gpu, $A, gpu.exists(name, value, 'GPU-7' == value))",
    ] {
        let mut selector = compile(text).unwrap();
        for uuid in 0..MEMO_SIZE + 10 {
            assert_eq!(try_gpu(&mut selector, uuid).0, Ok(uuid == 7), "{text}");
        }
        assert!(selector.memo.len() <= MEMO_SIZE);
    }
}

#[test]
fn a_selector_can_move_between_threads() {
    let mut selector = compile("true").unwrap();
    assert_eq!(std::thread::spawn(move || try_gpu(&mut selector, 0).0).join().unwrap(), Ok(true));
}
