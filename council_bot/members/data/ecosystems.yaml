# How a project's dependencies are installed, and how its tests are run, where no setting says so.
# All commands are shell scripts that start in the project's folder.

# The members are told which of these the machine has.
programs: [python3, node, npm, go, cargo, java, mvn, gradle, ruby, bundle, php, gcc, make, git]

# In each folder, the first installer of a language that finds one of its `files` is used.
# `fetch` has the network, stops at its first error, and must run no install script.
# `build` follows it offline. An installer is left out on a machine that lacks its `program`.
# The variables in capitals come from council_bot/work/python_requirements.py.
installers:
  - name: uv
    language: Python
    program: python3
    files: [uv.lock]
    fetch: |
      PATH="$PATH:$HOME/.uv/bin"
      command -v uv || python3 -I -m pip install -q --only-binary :all: --target "$HOME/.uv" uv
      export UV_NO_CACHE=1
      uv sync --frozen --no-build --all-extras $UV_OPTIONS || uv sync --frozen --no-build $UV_OPTIONS
      echo "$TOOLS" | uv pip install --only-binary :all: -r -
    build: |
      PATH="$PATH:$HOME/.uv/bin"
      uv pip install --no-cache --offline --no-deps --no-build-isolation -e .

  - name: Poetry
    language: Python
    program: python3
    files: [poetry.lock]
    fetch: |
      if grep -E '^type = "(git|url|file)"' poetry.lock; then
        echo "Poetry would run the build script of such a dependency with the network."; exit 1
      fi
      PATH="$PATH:$HOME/.poetry/bin"
      if ! command -v poetry; then
        python3 -I -m venv "$HOME/.poetry"
        "$HOME/.poetry/bin/pip" install -q --no-cache-dir --no-compile --only-binary :all: poetry
      fi
      python3 -I -m venv .venv
      export POETRY_VIRTUALENVS_IN_PROJECT=true POETRY_INSTALLER_ONLY_BINARY=:all:
      poetry install --no-plugins --no-interaction --no-root --no-directory --all-extras
      echo "$TOOLS" | .venv/bin/pip install -q --no-cache-dir --only-binary :all: -r /dev/stdin
    build: &editable |
      .venv/bin/pip install -q --no-index --no-deps --no-build-isolation -e .

  - name: pip
    language: Python
    program: python3
    files: [pyproject.toml, setup.py, "requirements*.txt"]
    # Only a wheel installs without running a script. A package that has none is left out.
    fetch: |
      python3 -I -m venv .venv
      wheels() {
        printf '%s\n' "$INDEXES" "$@" |
          .venv/bin/pip install -q --no-cache-dir --only-binary :all: -r /dev/stdin
      }
      wheels "$TOOLS"
      wheels "$REQUIREMENTS" ||
        echo "$REQUIREMENTS" | while read -r one; do wheels "$one" || echo "Left out: $one"; done
    build: *editable

  - name: pnpm
    language: Node
    program: node
    files: [pnpm-lock.yaml]
    fetch: |
      PATH="$PATH:$HOME/.pnpm/bin"
      command -v pnpm || npm install --global --prefix "$HOME/.pnpm" --ignore-scripts pnpm@10
      pnpm install --frozen-lockfile --ignore-scripts --ignore-pnpmfile
    build: PATH="$PATH:$HOME/.pnpm/bin"; pnpm rebuild --recursive

  - name: Yarn
    language: Node
    program: node
    files: [yarn.lock]
    # The repository's own copy of Yarn is its code, so it does not get the network.
    fetch: |
      export YARN_IGNORE_PATH=1 YARN_NODE_LINKER=node-modules
      if grep -q '^__metadata:' yarn.lock
      then yarn=@yarnpkg/cli-dist@4 options=--mode=skip-build
      else yarn=yarn@1 options="--pure-lockfile --ignore-scripts --ignore-engines"
      fi
      npm install --global --prefix "$HOME/.$yarn" --ignore-scripts "$yarn"
      YARN_ENABLE_IMMUTABLE_INSTALLS=false SKIP_YARN_COREPACK_CHECK=1 "$HOME/.$yarn/bin/yarn" install $options
    build: npm rebuild --offline

  - name: npm
    language: Node
    program: npm
    files: [package.json]
    fetch: |
      if [ -e package-lock.json ] || [ -e npm-shrinkwrap.json ]; then verb=ci; else verb=install; fi
      npm $verb --ignore-scripts --git=git --no-audit --no-fund --cache "$(mktemp -d)"
    build: npm rebuild --offline

  - name: Go modules
    language: Go
    program: go
    files: [go.mod]
    # Go compiles its own library on first use, which would slow down every command.
    fetch: go mod download -modcacherw; go build testing testing/internal/testdeps

  - name: Cargo
    language: Rust
    program: cargo
    files: [Cargo.toml]
    fetch: cargo fetch

  - name: Maven
    language: Java
    program: mvn
    files: [pom.xml]
    # Surefire chooses its provider only when it runs, so `go-offline` does not fetch one.
    fetch: |
      kept="$HOME/.m2/repository"
      maven() { mvn -B -q -Dmaven.repo.local="$kept" "$@"; }
      maven dependency:go-offline
      for version in $(ls "$kept/org/apache/maven/plugins/maven-surefire-plugin"); do
        for provider in junit-platform junit4 testng; do
          maven dependency:get -Dartifact=org.apache.maven.surefire:surefire-$provider:$version || true
        done
      done
      for version in $(ls "$kept/org/junit/platform/junit-platform-engine"); do
        maven dependency:get -Dartifact=org.junit.platform:junit-platform-launcher:$version
      done

  - name: Gradle
    language: Java
    program: java
    files: [settings.gradle, settings.gradle.kts, build.gradle, build.gradle.kts]
    fetch: |
      script="$(mktemp -d)/fetch.gradle"
      echo 'allprojects { project -> project.tasks.register("councilFetch") { doLast {
        project.configurations.findAll { it.canBeResolved }.each {
          it.incoming.artifactView { lenient(true) }.files.files
        }
      } } }' > "$script"
      GRADLE_USER_HOME="$HOME/.gradle" "$(command -v gradle || echo ./gradlew)" \
        --no-daemon -Dorg.gradle.configuration-cache=false --init-script "$script" councilFetch

  - name: Bundler
    language: Ruby
    program: bundle
    files: [Gemfile]
    fetch: |
      bundle config set --local path vendor/bundle
      bundle cache --no-install
    build: bundle install --local

  - name: Composer
    language: PHP
    program: composer
    files: [composer.json]
    fetch: composer install --no-interaction --no-scripts --no-plugins
    build: composer dump-autoload --no-interaction

# A test file is run by the first runner that fits: its name matches `tests`, and one of the
# `manifests` in a folder above it holds the text `mention`. The nearest manifest gives the folder.
# `command` runs the file $FILE, and writes JUnit XML to $REPORT, unless `report` says TAP or names
# two fields. Then a test is any JSON object that has both, which are its name and its outcome.
# `usage` is for the members.
runners:
  - name: pytest
    tests: ["test_*.py", "*_test.py", tests.py]
    manifests: [pyproject.toml, setup.py, requirements.txt]
    usage: "python3 -m pytest FILE  # or, if pytest is missing: python3 -m unittest FILE"
    # A project with no dependencies may have no pytest. unittest has no report for machines, so
    # these lines write one. Each test runs alone, so that a failing class fixture counts for it.
    command: |
      PATH="$PWD/.venv/bin:$PATH"
      if python3 -c 'import pytest' 2>/dev/null; then
        exec python3 -m pytest -q --tb=short --maxfail=0 --junitxml="$REPORT" "$FILE"
      fi
      python3 -c 'import importlib, os, pathlib, sys, unittest
      from xml.etree import ElementTree as xml
      def tests(suite):
          return [t for each in suite for t in tests(each)] if isinstance(suite, unittest.TestSuite) else [suite]
      file = pathlib.Path(os.environ["FILE"]).absolute().with_suffix("")
      root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
      sys.path.insert(0, str(root))
      module = importlib.import_module(".".join(file.relative_to(root).parts))
      report, path = xml.Element("testsuite"), os.environ["REPORT"]
      for test in tests(unittest.defaultTestLoader.loadTestsFromModule(module)):
          owner, _, name = test.id().rpartition(".")
          case = xml.SubElement(report, "testcase", classname=owner, name=name)
          result = unittest.TextTestRunner().run(unittest.TestSuite([test]))
          if result.skipped or not result.wasSuccessful():
              xml.SubElement(case, "skipped" if result.wasSuccessful() else "failure")
      xml.ElementTree(report).write(path)'

  - name: Vitest
    tests: &scripts ["*.{test,spec}.{js,jsx,cjs,mjs,ts,tsx,cts,mts}", "**/__tests__/*.{js,jsx,ts,tsx}"]
    manifests: [package.json]
    mention: '"vitest"'
    usage: npx vitest run FILE
    command: npx --no -- vitest run --reporter=default --reporter=json --outputFile="$REPORT" "$PWD/$FILE"
    report: [fullName, status]

  - name: Jest
    tests: *scripts
    manifests: [package.json]
    mention: '"jest"'
    usage: npx jest FILE
    command: npx --no -- jest --coverage=false --json --outputFile="$REPORT" --runTestsByPath "$FILE"
    report: [fullName, status]

  - name: Mocha
    tests: ["*.{test,spec}.{js,cjs,mjs,ts}", "**/test/*.{js,cjs,mjs,ts}"]
    manifests: [package.json]
    mention: '"mocha"'
    usage: npx mocha FILE
    command: npx --no -- mocha --exit --no-bail --reporter xunit --reporter-option output="$REPORT" "$FILE"

  # tap's own command also fails for low coverage, which a single file always has. The option is
  # for a project in which some files use node:test.
  - name: tap
    tests: ["*[._-]test.{js,cjs,mjs}", "*.spec.{js,cjs,mjs}", "test{,-*}.{js,cjs,mjs}"]
    manifests: [package.json]
    mention: '"tap":'
    usage: "node FILE  # runs tests written for tap or for node:test"
    command: node --test-reporter=tap "$FILE" | tee "$REPORT"
    report: TAP

  - name: node:test
    tests: ["*[._-]test.{js,cjs,mjs,ts}", "*.spec.{js,cjs,mjs,ts}", "test{,-*}.{js,cjs,mjs}"]
    manifests: [package.json]
    usage: "node --test FILE  # unless the scripts in package.json name another runner"
    # Node's JUnit report leaves out the failure of a test that has subtests.
    command: |
      node --test --test-reporter=spec --test-reporter-destination=stdout \
        --test-reporter=tap --test-reporter-destination="$REPORT" "$FILE"
    report: TAP

  - name: go test
    tests: ["*_test.go"]
    manifests: [go.mod]
    usage: go test ./FOLDER -run NAME
    # A panic ends the whole run, so each test that had not started then runs alone.
    command: |
      names=$(sed -nE 's/^func ((Test|Example|Fuzz)[A-Za-z0-9_]*)\(.*/\1/p' "$FILE")
      run() { go test -json -vet=off -run "^($1)\$" "$(dirname "$FILE")" | tee -a "$REPORT"; }
      run "$(echo "$names" | paste -sd '|')"
      grep -q '"Action":"fail".*"Test":' "$REPORT" || exit
      for name in $names; do grep -q "\"Test\":\"$name\"" "$REPORT" || run "$name"; done
    report: [Test, Action]

  - name: cargo test
    tests: ["**/tests/*.rs"]
    manifests: [Cargo.toml]
    usage: cargo test --offline NAME
    # The variable lets the stable test harness write JSON.
    command: |
      RUSTC_BOOTSTRAP=1 cargo test --offline --test "$(basename "$FILE" .rs)" -- \
        -Z unstable-options --format json | tee "$REPORT"
    report: [name, event]

  - name: Maven
    tests: &classes ["**/src/test/**/*{Test,Tests,TestCase}.{java,kt}"]
    manifests: [pom.xml]
    mention: <project
    usage: mvn -o -q -Dmaven.repo.local="$HOME/.m2/repository" test -Dtest=CLASS
    command: |
      module=$PWD
      while [ -e ../pom.xml ]; do cd ..; done
      mvn -B -o -q -Dmaven.repo.local="$HOME/.m2/repository" test -Dtest="$(basename "${FILE%.*}")" \
        -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false
      cat "$module"/target/surefire-reports/TEST-*.xml > "$REPORT"

  - name: Gradle
    tests: *classes
    manifests: [build.gradle, build.gradle.kts]
    usage: GRADLE_USER_HOME="$HOME/.gradle" ./gradlew --offline test --tests CLASS
    command: |
      module=$PWD
      while [ ! -e gradlew ] && [ "$PWD" != / ]; do cd ..; done
      GRADLE_USER_HOME="$HOME/.gradle" "$(command -v gradle || echo ./gradlew)" \
        --offline --no-daemon -p "$module" test --tests "$(basename "${FILE%.*}")"
      cat "$module"/build/test-results/test/TEST-*.xml > "$REPORT"

  - name: RSpec
    tests: ["*_spec.rb"]
    manifests: [Gemfile]
    usage: bundle exec rspec FILE
    command: bundle exec rspec --no-fail-fast --format progress --format json --out "$REPORT" "$FILE"
    report: [full_description, status]

  - name: Minitest
    tests: ["*_test.rb", "**/test/**/test_*.rb", "!test_helper.rb"]
    manifests: [Gemfile]
    usage: bundle exec ruby -Ilib -Itest FILE
    # Minitest has no report for machines, so these lines write one.
    command: |
      $([ -e Gemfile ] && echo bundle exec) ruby -Ilib -Itest -e 'require "minitest"; require "json"
        Minitest::CompositeReporter.prepend(Module.new do
          def record(test)
            status = test.skipped? ? "skipped" : test.passed? ? "passed" : "failed"
            File.write(ENV["REPORT"], {name: "#{test.klass}::#{test.name}", status: status}.to_json + "\n", mode: "a")
            super
          end
        end)
        load ENV["FILE"]'
    report: [name, status]

  - name: PHPUnit
    tests: ["*Test.php"]
    manifests: [composer.json]
    usage: vendor/bin/phpunit FILE
    command: PATH="$PWD/vendor/bin:$PATH" phpunit --log-junit "$REPORT" "$FILE"
