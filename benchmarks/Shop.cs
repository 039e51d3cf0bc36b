// A sample for the merge benchmark, whose repositories have no C#.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;

namespace Shop
{
    public enum Status
    {
        Open,
        Paid,
        Shipped,
    }

    [ApiController]
    public class OrdersController : ControllerBase
    {
        private readonly IStore store;

        public int Count { get; private set; }

        /// <summary>Returns one order.</summary>
        [HttpGet]
        [Authorize]
        public async Task<IActionResult> Get(int id)
        {
            var order = await store.Find(id);
            if (order == null)
            {
                return NotFound();
            }
            return Ok(order);
        }

        /// <summary>Returns one order.</summary>
        [HttpGet]
        [Authorize]
        public async Task<IActionResult> Get(string code)
        {
            var order = await store.Find(code);
            if (order == null)
            {
                return NotFound();
            }
            return Ok(order);
        }

        [HttpDelete]
        [Authorize]
        public async Task<IActionResult> Delete(int id)
        {
            var order = await store.Find(id);
            if (order == null)
            {
                return NotFound();
            }
            await store.Remove(order);
            return Ok(order);
        }

        #region Helpers
        private static decimal Total(IEnumerable<Line> lines) =>
            lines.Sum(line => line.Price * line.Quantity);

        private static string Describe(Status status)
        {
            switch (status)
            {
                case Status.Open:
                    return "open";
                default:
                    return $"closed ({status})";
            }
        }
        #endregion
    }

    public class CartTests
    {
        [Fact]
        public void StartsEmpty()
        {
            var cart = new Cart();
            Assert.Empty(cart.Lines);
        }

        [Fact]
        public void KeepsALine()
        {
            var cart = new Cart();
            cart.Add(new Line { Price = 2, Quantity = 1 });
            Assert.Single(cart.Lines);
        }

        [Theory]
        [InlineData(0)]
        [InlineData(-1)]
        public void RefusesNothing(int quantity)
        {
            var cart = new Cart();
            // The cart must be left as it was.
            Assert.Throws<ArgumentException>(() => cart.Add(new Line { Quantity = quantity }));
            Assert.Empty(cart.Lines);
        }
    }
}
