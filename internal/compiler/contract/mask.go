package contract

import "github.com/violin/violin/internal/compiler/ir"

// masksProduct reports whether n zeroes whole rows or whole columns of a stack of matrix
// products, as reverse mode does to each example's gradient below a Where.
func masksProduct(n *ir.Node) bool {
	if !n.Guards() || len(n.Shape) != 3 || n.In[0].Op != ir.Broadcast || n.In[1].Op != ir.MatMul || !contracts(n.In[1]) || !n.In[2].IsFill(0) {
		return false
	}
	mask := n.In[0].In[0].Shape
	return mask[1] == 1 || mask[2] == 1
}

// maskFactors masks the factors of such a product in place of its result. A matrix that is masked
// throughout has both its factors zeroed, so that a NaN in either stays out.
func maskFactors(b *ir.Builder, n *ir.Node) *ir.Node {
	mask, product := b.Apply(ir.Abs, n.In[0].In[0]), n.In[1]
	masked := func(i int, transposed bool) *ir.Node {
		lines := b.ReduceAxes(ir.Sum, mask, 2-i)
		if transposed {
			lines = b.Transpose(lines, 0, 2, 1)
		}
		return b.Where(lines, product.In[i], b.Scalar(0))
	}
	return b.Like(product, masked(0, product.Transposes().A), masked(1, product.Transposes().B))
}
