package manual

import "regexp"

// Block is a fenced one.
type Block struct{ Language, Text string }

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Blocks lists those of a page, or of a part of one.
func Blocks(markdown string) (blocks []Block) {
	for _, match := range fenced.FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, Block{match[1], match[2]})
	}
	return blocks
}
