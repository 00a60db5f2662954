package identity

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// These keep the survey of a program to about a second, whatever it names.
const (
	mostFiles = 1000
	mostWords = 20000
	// mostHashed is in bytes, over all files. Those beyond it are known by their size and time.
	mostHashed = 256 << 20
	// longestScript is the size up to which a text is searched for names.
	longestScript = 256 << 10
)

// Files returns the digests of those paths that name a file with something in it.
func Files(paths ...string) Facts {
	facts := Facts{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && hasContent(info) {
			facts[path] = digestOfFile(path)
		}
	}
	return facts
}

// Program returns the facts of a command line: its words, its executable, the files and folders that it
// names, and the files, modules and environment variables that those name in turn. It does not
// list the folder output, which may be "".
func Program(args []string, output string) Facts {
	s := survey{facts: Facts{"the command line": digest(args)}, tried: map[string]bool{}, variables: map[string]string{}}
	s.output, _ = os.Stat(output) // it need not exist yet
	if path, err := exec.LookPath(args[0]); err == nil {
		s.addFile(path)
	}
	for _, arg := range args[1:] {
		for _, path := range Paths(arg) {
			s.addFile(path)
		}
	}
	s.addNamed(strings.Join(args[1:], " "), ".py") // as in sh -c, or python -m
	for i := 0; i < len(s.scripts); i++ {
		if text, err := os.ReadFile(s.scripts[i]); err == nil && !bytes.Contains(text, []byte{0}) {
			s.addNamed(string(text), s.scripts[i])
		}
	}
	for _, arg := range args[1:] {
		for _, path := range Paths(arg) {
			s.addFolder(path)
		}
	}
	s.facts["the environment"] = digest(s.variables)
	return s.facts
}

var self = sync.OnceValue(func() Facts {
	path, _ := os.Executable() // without it, the arguments still count
	return Program(append([]string{path}, os.Args[min(1, len(os.Args)):]...), "")
})

// Paths returns the parts of a program's argument that may be a path: all of it, and what follows a =.
func Paths(arg string) []string {
	if _, value, found := strings.Cut(arg, "="); found {
		return []string{arg, value}
	}
	return []string{arg}
}

var word = regexp.MustCompile(`[\pL\pN_./\\+~-]+`)

// Words returns the words of a script that may be a path or a name.
func Words(script string) []string {
	return slices.DeleteFunc(word.FindAllString(script, -1), func(w string) bool { return !strings.ContainsFunc(w, unicode.IsLetter) })
}

type survey struct {
	facts     Facts
	output    fs.FileInfo
	tried     map[string]bool
	variables map[string]string
	scripts   []string
	hashed    int64
}

func (s *survey) addFile(path string) {
	if path = filepath.Clean(path); s.tried[path] || len(s.tried) >= mostWords || len(s.facts) >= mostFiles {
		return
	}
	s.tried[path] = true
	info, err := os.Stat(path)
	if err != nil || !hasContent(info) {
		return
	}
	if s.hashed+info.Size() > mostHashed {
		s.facts[path] = fmt.Sprint(info.Size(), " bytes at ", info.ModTime().UnixNano())
		return
	}
	s.facts[path], s.hashed = digestOfFile(path), s.hashed+info.Size()
	if info.Size() <= longestScript {
		s.scripts = append(s.scripts, path)
	}
}

// addNamed adds what the words of a script name: files here or beside it, and modules in its language.
func (s *survey) addNamed(text, script string) {
	for _, name := range Words(text) {
		if value, set := os.LookupEnv(name); set {
			s.variables[name] = value
		}
		module := strings.ReplaceAll(name, ".", "/") + filepath.Ext(script)
		for _, path := range []string{name, filepath.Join(filepath.Dir(script), name), filepath.Join(filepath.Dir(script), module)} {
			s.addFile(path)
		}
	}
}

func (s *survey) addFolder(root string) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return
	}
	left := mostWords
	// The separator follows a link. What cannot be listed adds no facts.
	_ = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if left--; left < 0 || len(s.facts) >= mostFiles {
			return fs.SkipAll
		} else if err == nil && entry.IsDir() && (s.isOutput(path) || entry.Name() == ".git") {
			return fs.SkipDir
		}
		s.addFile(path)
		return nil
	})
}

func (s *survey) isOutput(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && os.SameFile(info, s.output)
}

// hasContent leaves out pipes and devices, and a log that is still empty.
func hasContent(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() > 0 }

func digest[T []string | map[string]string](value T) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", value)))
}

func digestOfFile(path string) string {
	hash := sha256.New()
	file, err := os.Open(path)
	if err == nil {
		_, err = io.Copy(hash, file)
		_ = file.Close()
	}
	if err != nil {
		return "unreadable"
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}
