name: Set up wardsh
description: Installs wardsh, so that `run` steps can use `wardsh ci {0}` as their shell
inputs:
  binary:
    description: A wardsh program to install. Without one, it is built from this action's source, which needs Rust
    default: ""
  sha256:
    description: The checksum that `binary` must have
    default: ""
outputs:
  path:
    description: The installed program
    value: ${{ steps.install.outputs.path }}
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        WARDSH_BINARY: ${{ inputs.binary }}
        WARDSH_SHA256: ${{ inputs.sha256 }}
      run: |
        # No sandboxed step can write here.
        root=$RUNNER_TEMP/wardsh-job/install
        program=$root/bin/wardsh
        if [[ -n $WARDSH_BINARY ]]; then
          install -D -m 755 -- "$WARDSH_BINARY" "$program.new"
          if [[ -n $WARDSH_SHA256 && $(sha256sum < "$program.new") != "${WARDSH_SHA256,,}  -" ]]; then
            echo "::error title=wardsh::The program does not have the checksum that was given."
            exit 1
          fi
          mv "$program.new" "$program"
        else
          # From the action's directory, so that the checkout's cargo and toolchain settings do not apply.
          (cd "$GITHUB_ACTION_PATH" && cargo install --locked --force --path . --root "$root" --target-dir "$root/target")
        fi
        # Fails here, with the reason, on a runner whose kernel cannot confine.
        "$program" doctor --profile ci --workspace "$GITHUB_WORKSPACE"
        echo "$root/bin" >> "$GITHUB_PATH"
        echo "path=$program" >> "$GITHUB_OUTPUT"
