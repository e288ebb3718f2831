functions=$(cat "$(dirname "$0")"/{{ file_name }} 2>/dev/null || curl -fgsS {{ url | sh }})
if [ "$(printf '%s\n' "$functions" | sha256sum)" != '{{ sha256 }}  -' ]; then
    echo "error: this script and {{ file_name }} are from different builds; download both again" >&2
    exit 1
fi
eval "$functions"
