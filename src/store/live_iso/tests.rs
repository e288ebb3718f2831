//! Property tests of the reader on truncated and altered images, and of the overlay.

#[path = "../../../tests/cli/iso/base_image.rs"]
mod base_image;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use self::base_image::BaseImage;
use super::*;

const INITRD_AREA_BYTES: usize = 2048;
const ARGUMENT_AREA_BYTES: usize = 128;
/// The volume descriptors follow 16 unused sectors.
const SYSTEM_AREA_BYTES: usize = 32 << 10;

fn create_image() -> BaseImage {
    BaseImage::with_area_sizes(INITRD_AREA_BYTES, ARGUMENT_AREA_BYTES)
}

fn open_image(bytes: &[u8]) -> Result<Arc<BaseIso>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    BaseIso::open(file.path(), Architecture::Amd64).map(Arc::new)
}

fn customize_image(bytes: &[u8]) -> Result<CustomizedIso> {
    CustomizedIso::new(open_image(bytes)?, vec![0xff; 700], &["ip=dhcp".to_owned()])
}

/// An accepted image must have disjoint patches that are all inside the file.
fn assert_rejected_or_consistent(bytes: &[u8]) {
    let Ok(mut iso) = customize_image(bytes) else { return };
    iso.patches.sort_by_key(|patch| patch.offset);
    let mut previous_end = 0;
    for patch in &iso.patches {
        assert!(patch.offset >= previous_end);
        previous_end = patch.offset + patch.bytes.len() as u64;
    }
    assert!(previous_end <= bytes.len() as u64);
}

fn generate_json_value() -> impl Strategy<Value = Value> {
    let paths =
        ["", "/", "images", "images/ignition.img", "isolinux/isolinux.cfg", "a/a/a/a/a/a/a/a/a"];
    prop_oneof![
        (0..4096_u64).prop_map(Value::from),
        select(vec![u64::from(u32::MAX), u64::MAX - 1, u64::MAX]).prop_map(Value::from),
        select(paths.to_vec()).prop_map(Value::from),
        any::<char>().prop_map(|character| json!(character)),
        select(vec![json!(null), json!(-1), json!([]), json!({})]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn truncated_image_is_rejected(length: Index) {
        let bytes = create_image().build();
        prop_assert!(open_image(&bytes[..length.index(bytes.len())]).is_err());
    }

    #[test]
    fn altered_bytes_give_an_error_or_valid_patches(
        edits in prop::collection::vec(any::<(Index, u8)>(), 1..6),
    ) {
        let mut bytes = create_image().build();
        // Most of an image is padding, so alter only the start of each sector.
        let positions: Vec<_> =
            (SYSTEM_AREA_BYTES..bytes.len()).filter(|position| position % 2048 < 260).collect();
        for (position, value) in edits {
            bytes[*position.get(&positions)] = value;
        }
        assert_rejected_or_consistent(&bytes);
    }

    #[test]
    fn altered_area_descriptions_give_an_error_or_valid_patches(
        (path, object, key) in select(vec![
            ("COREOS/IGNINFO.JSO", "", "file"),
            ("COREOS/IGNINFO.JSO", "", "offset"),
            ("COREOS/IGNINFO.JSO", "", "length"),
            ("COREOS/KARGS.JSO", "", "size"),
            ("COREOS/KARGS.JSO", "", "files"),
            ("COREOS/KARGS.JSO", "/files/0", "path"),
            ("COREOS/KARGS.JSO", "/files/0", "offset"),
            ("COREOS/KARGS.JSO", "/files/1", "end"),
            ("COREOS/KARGS.JSO", "/files/1", "pad"),
        ]),
        value in generate_json_value(),
    ) {
        let mut image = create_image();
        let mut description: Value = serde_json::from_slice(&image.files[path]).unwrap();
        description.pointer_mut(object).unwrap()[key] = value;
        image.files.insert(path.to_owned(), description.to_string().into_bytes());
        assert_rejected_or_consistent(&image.build());
    }

    #[test]
    fn any_range_of_the_overlay_equals_the_written_file(first: Index, second: Index) {
        let mut bytes = create_image().build();
        let iso = customize_image(&bytes).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let path = StagedIso::write(&iso, directory.path(), "a.iso").unwrap().commit().unwrap();
        let mut bounds = [first, second].map(|index| index.index(bytes.len() + 1));
        bounds.sort();
        let chunk = &mut bytes[bounds[0]..bounds[1]];
        iso.apply_patches(bounds[0] as u64, chunk);
        prop_assert!(*chunk == fs::read(path).unwrap()[bounds[0]..bounds[1]]);
    }
}

#[test]
fn content_may_fill_an_area_exactly() {
    let base = open_image(&create_image().build()).unwrap();
    let free_bytes = ARGUMENT_AREA_BYTES - base_image::DEFAULT_KERNEL_ARGUMENTS.len() - " \n".len();
    let is_accepted = |initrd_bytes, argument_bytes| {
        CustomizedIso::new(base.clone(), vec![1; initrd_bytes], &["a".repeat(argument_bytes)])
            .is_ok()
    };
    assert!(is_accepted(INITRD_AREA_BYTES, free_bytes));
    assert!(!is_accepted(INITRD_AREA_BYTES + 1, free_bytes));
    assert!(!is_accepted(INITRD_AREA_BYTES, free_bytes + 1));
}

#[test]
fn kernel_arguments_with_boot_loader_syntax_are_rejected() {
    let base = open_image(&create_image().build()).unwrap();
    for argument in ["a;reboot", "a=$root", "a b", "a\nboot", "a=\"b\"", "é"] {
        let result = CustomizedIso::new(base.clone(), Vec::new(), &[argument.to_owned()]);
        assert!(result.is_err(), "{argument:?}");
    }
    assert!(
        CustomizedIso::new(base, Vec::new(), &["ip=[2001:db8::1]::::a:b:none".to_owned()]).is_ok()
    );
}
